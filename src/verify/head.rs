//! All that can be checked before the body is read.

use std::time::SystemTime;

use http::HeaderMap;
use smallvec::SmallVec;

use super::engine::Engine;
use super::entries::{self, Entry};
use super::mac::Signature;
use super::roles::Role;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::{Place, Spec, Version};

pub(crate) enum Arrival<'a> {
    Delivery(Head<'a>),
    Challenge(&'a [u8]),
}

/// What a request claims. None of it is authentic yet.
pub(crate) struct Head<'a> {
    pub(super) now: SystemTime,
    pub(super) id: Option<&'a str>,
    /// The timestamp as it was written, which is what is signed.
    pub(super) time_text: &'a [u8],
    pub(super) time: Option<SystemTime>,
    pub(super) offers: Offers<'a>,
}

pub(super) type Offers<'a> = SmallVec<[(&'a Version, Signature); 1]>;

#[derive(Clone, Copy, Debug)]
pub(super) struct HeadLimits {
    pub(super) id_bytes: usize,
    pub(super) signature_bytes: usize,
    pub(super) entries: usize,
}

impl Engine {
    #[inline]
    pub(crate) fn read_head<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> Result<Arrival<'a>, Rejection> {
        let spec = self.scheme.spec();
        let time_place = spec.time_in_head();
        let (mut id, mut time) = (Slot::at(spec.id.as_ref()), Slot::at(time_place));
        let mut lines: SmallVec<[&[u8]; 2]> = SmallVec::new();

        // One pass costs less than hashing each name and alias, and it sees every repeat.
        for (name, value) in headers {
            match self.roles.of(name) {
                Some(Role::Signature) => lines.push(value.as_bytes()),
                Some(Role::Id) => id.fill(value.as_bytes()),
                Some(Role::Timestamp) => time.fill(value.as_bytes()),
                Some(Role::Challenge) if self.answers_challenges => {
                    return Ok(Arrival::Challenge(value.as_bytes()));
                }
                Some(Role::Challenge) => {
                    return Err(
                        Kind::ChallengeRefused.because("this endpoint answers no challenge")
                    );
                }
                None => {}
            }
        }

        let mut offers = Offers::new();
        self.read_signatures(&lines, &mut offers, [&mut id, &mut time])?;
        let now = self.now();
        let signed_at = match time_place {
            Some(place) if time.conflict => {
                return Err(Kind::TimestampMalformed
                    .because(format!("{place} is there twice, with different values")));
            }
            Some(_) => self.check_time(time.value, now)?,
            None => None,
        };
        let id = self.check_id(&id)?;
        if offers.is_empty() {
            return Err(no_usable_entry(spec));
        }
        Ok(Arrival::Delivery(Head {
            now,
            id,
            time_text: time.value.unwrap_or_default(),
            time: signed_at,
            offers,
        }))
    }

    /// Decodes the entries that could be signatures, and fills the slots that are fields.
    fn read_signatures<'a>(
        &'a self,
        lines: &[&'a [u8]],
        offers: &mut Offers<'a>,
        mut slots: [&mut Slot<'a>; 2],
    ) -> Result<(), Rejection> {
        let spec = self.scheme.spec();
        let over = |limit: usize, unit: &str| {
            Kind::SignatureMalformed.because(format!("{} has over {limit} {unit}", spec.signature))
        };
        if lines.is_empty() {
            return Err(Kind::SignatureMissing.because(format!("{} is missing", spec.signature)));
        }
        if lines.iter().map(|line| line.len()).sum::<usize>() > self.limits.signature_bytes {
            return Err(over(self.limits.signature_bytes, "bytes"));
        }
        let mut count = 0;
        for line in lines {
            for entry in entries::split(line, &spec.versions) {
                count += 1;
                if count > self.limits.entries {
                    return Err(over(self.limits.entries, "entries"));
                }
                let Entry { text, signature } = entry;
                slots.iter_mut().for_each(|slot| slot.see_field(text));
                if let Some((version, encoded)) = signature
                    && let Some(signature) =
                        Signature::decode(encoded, spec.encoding, version.primitive)
                {
                    offers.push((version, signature));
                }
            }
        }
        Ok(())
    }

    fn check_id<'a>(&self, slot: &Slot<'a>) -> Result<Option<&'a str>, Rejection> {
        let Some(place) = slot.place else {
            return Ok(None);
        };
        let malformed = |fault: &str| Kind::IdMalformed.because(format!("{place} {fault}"));
        if slot.conflict {
            return Err(malformed("is there twice, with different values"));
        }
        let Some(id) = slot.value.filter(|id| !id.is_empty()) else {
            let is_signed = !self.id_separators.is_empty();
            return if is_signed {
                Err(Kind::IdMissing.because(format!("{place} is missing")))
            } else {
                Ok(None)
            };
        };
        if id.len() > self.limits.id_bytes {
            return Err(malformed(&format!(
                "has over {} bytes",
                self.limits.id_bytes
            )));
        }
        if let Some(separator) = self.id_separators.iter().find(|byte| id.contains(byte)) {
            return Err(malformed(&format!(
                "holds {:?}, which parts the signed message",
                char::from(*separator)
            )));
        }
        str::from_utf8(id)
            .map(Some)
            .map_err(|_| malformed("is not UTF-8"))
    }
}

fn no_usable_entry(spec: &Spec) -> Rejection {
    let form = |version: &Version| {
        format!(
            "{}<{} bytes in {}>",
            version.prefix,
            version.primitive.signature_len(),
            spec.encoding.name()
        )
    };
    let forms: Vec<String> = spec.versions.iter().map(form).collect();
    Kind::SignatureMalformed.because(format!(
        "{} has no entry of the form {}",
        spec.signature,
        forms.join(" or ")
    ))
}

/// A value that a request may repeat, but not contradict.
struct Slot<'a> {
    place: Option<&'a Place>,
    value: Option<&'a [u8]>,
    conflict: bool,
}

impl<'a> Slot<'a> {
    fn at(place: Option<&'a Place>) -> Self {
        Self {
            place,
            value: None,
            conflict: false,
        }
    }

    fn see_field(&mut self, entry: &'a [u8]) {
        if let Some(Place::Field(name)) = self.place
            && let Some([b'=', value @ ..]) = entry.strip_prefix(name.as_bytes())
        {
            self.fill(value);
        }
    }

    fn fill(&mut self, value: &'a [u8]) {
        self.conflict |= self
            .value
            .replace(value)
            .is_some_and(|earlier| earlier != value);
    }
}
