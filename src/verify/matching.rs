//! Tries a request's signatures against the secrets.

use std::time::SystemTime;

use super::document::Document;
use super::entries;
use super::fields::{Fields, ambiguous};
use super::head::{self, Offers};
use super::hints;
use crate::crypto::CryptoKey;
use crate::delivery::Found;
use crate::delivery::json::Path;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::{Spec, Values};
use crate::secrets::Secret;

/// Which secrets have matched: one bit for each, with the newest as the lowest.
pub(super) type Matches = u64;

pub(super) struct Matcher<'a, 'f> {
    pub(super) spec: &'a Spec,
    pub(super) fields: &'a Fields<'f>,
    pub(super) secrets: &'a [Secret],
    pub(super) now: SystemTime,
}

impl<'f> Matcher<'_, 'f> {
    /// Tries every live secret against every offered signature, with no early exit.
    #[inline(always)]
    pub(super) fn try_offers(
        &self,
        offers: &Offers,
        item: &Document<'f>,
        values: &Values<'_>,
    ) -> Result<Matches, Rejection> {
        let mut matches = 0;
        for version in &self.spec.versions {
            let offered = offers.iter().filter(|(entry, _)| *entry == version.entry);
            let offered = offered.map(|(_, signature)| signature);
            if offered.clone().next().is_none()
                || !version.suits(values.endpoint_id.is_some())
                || !self.fields.meet(&version.when)?
            {
                continue;
            }
            let computed = version
                .message
                .compute(values.body, |field| self.fields.signed_text(item, field))?;
            for (index, key) in self
                .live_keys()
                .filter(|(_, key)| key.is_for(version.algorithm))
            {
                let message = version.message.pieces(values, &computed);
                let is_match = key.verifies(version.algorithm, message, offered.clone());
                matches |= Matches::from(is_match.unwrap_u8()) << index;
            }
        }
        Ok(matches)
    }

    /// Every item must match. During a rotation, items may match different secrets. The result is
    /// then the oldest of those secrets.
    pub(super) fn try_items(
        &self,
        paths: &[Path],
        each: Option<&Path>,
        limit: usize,
        values: &Values<'_>,
    ) -> Result<Matches, Rejection> {
        let items = self.fields.items(each)?;
        if items.len() > limit {
            return Err(head::over(self.spec, limit, "items"));
        }
        let mut oldest = None;
        for item in items {
            let matches = self.try_offers(&self.offers_in(item, paths)?, item, values)?;
            if matches == 0 {
                return Ok(0);
            }
            oldest = oldest.max(Some(matches.trailing_zeros()));
        }
        let oldest =
            oldest.ok_or_else(|| Kind::SignatureMissing.because("the body has no signed item"))?;
        Ok(1 << oldest)
    }

    pub(super) fn try_custom(&self, check: impl Fn(&[u8]) -> bool) -> Matches {
        let matching = self
            .live_keys()
            .filter(|(_, key)| matches!(key, CryptoKey::Plain(bytes) if check(bytes)));
        matching.fold(0, |matches, (index, _)| matches | 1 << index)
    }

    fn offers_in(&self, item: &Document<'_>, paths: &[Path]) -> Result<Offers, Rejection> {
        let mut offers = Offers::new();
        let mut has_text = false;
        for path in paths {
            let Found::Text(text) = item.find(path.names()).map_err(ambiguous)? else {
                continue;
            };
            has_text = true;
            if let Some((version, encoded)) =
                entries::prefixed(text.as_bytes(), &self.spec.versions).signature
            {
                head::offer(self.spec, version, encoded, &mut offers);
            }
        }
        match (has_text, offers.is_empty()) {
            (false, _) => Err(hints::missing(self.spec, &self.fields.target)),
            (true, true) => Err(hints::no_usable_entry(self.spec)),
            (true, false) => Ok(offers),
        }
    }

    #[inline]
    fn live_keys(&self) -> impl Iterator<Item = (usize, &CryptoKey)> {
        let live = self
            .secrets
            .iter()
            .enumerate()
            .filter(|(_, secret)| secret.is_live(self.now));
        live.flat_map(|(index, secret)| secret.keys.iter().map(move |key| (index, key)))
    }
}
