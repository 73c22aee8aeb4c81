//! What each header is to a scheme.

use http::HeaderName;

use crate::scheme::{Place, Spec};

#[derive(Clone, Copy)]
pub(super) enum Role {
    Id,
    Timestamp,
    Signature,
    Challenge,
}

/// The aliases are last, as they are seldom used.
pub(super) struct Roles(Vec<(HeaderName, Role)>);

impl Roles {
    pub(super) fn new(spec: &Spec) -> Self {
        let headers = [
            (spec.id.as_ref().and_then(Place::header), Role::Id),
            (spec.time_in_head().and_then(Place::header), Role::Timestamp),
            (Some(&spec.signature), Role::Signature),
        ];
        let names = headers.map(|(header, role)| Some((header?.name.clone(), role)));
        let aliases = headers.map(|(header, role)| Some((header?.alias.clone()?, role)));
        let challenge = spec.challenge.clone().map(|name| (name, Role::Challenge));
        Self(
            names
                .into_iter()
                .chain(aliases)
                .chain([challenge])
                .flatten()
                .collect(),
        )
    }

    #[inline]
    pub(super) fn of(&self, name: &HeaderName) -> Option<Role> {
        self.0
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, role)| *role)
    }
}
