//! Signed deliveries, each with a new id.

use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderValue, Request};
use tower_webhook::{Scheme, Signer};

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Standard,
    LinkHarbor,
    /// LinkHarbor, where the dedup key is not the id in the header.
    Redelivery,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub sender: Sender,
    pub bytes: usize,
    /// Of two, the older signs, so that every contender has to try both.
    pub secrets: usize,
}

impl Workload {
    pub const USUAL: Self = Self {
        sender: Sender::Standard,
        bytes: 1024,
        secrets: 1,
    };

    pub fn scheme(self) -> Scheme {
        if self.sender == Sender::Standard {
            Scheme::standard()
        } else {
            Scheme::linkharbor()
        }
    }

    pub fn keys(self) -> &'static [&'static str] {
        &[
            "0123456789abcdef0123456789abcdef",
            "fedcba9876543210fedcba9876543210",
        ][..self.secrets]
    }

    pub fn secrets(self) -> Vec<String> {
        let spell = |key: &&str| match self.sender {
            Sender::Standard => format!("whsec_{}", BASE64_STANDARD.encode(key)),
            Sender::LinkHarbor | Sender::Redelivery => (*key).to_owned(),
        };
        self.keys().iter().map(spell).collect()
    }

    pub fn requests(self, count: usize) -> Vec<Request<Bytes>> {
        let signer = Signer::new(self.scheme(), self.secrets().pop())
            .unwrap()
            .with_url("/webhooks");
        let sign = |_: usize| {
            let id = new_id();
            let mut request = signer.with_id(&id).sign(self.body(&id)).unwrap();
            let headers = request.headers_mut();
            headers.insert("host", HeaderValue::from_static("localhost"));
            headers.insert("user-agent", HeaderValue::from_static("benchmarks"));
            headers.insert("content-length", self.bytes.into());
            // A clone's bytes are shared, as a server's are.
            request.clone()
        };
        (0..count).map(sign).collect()
    }

    /// JSON of exactly the size, made of small records as real events are.
    fn body(self, id: &str) -> String {
        const RECORD: &str =
            r#"{"name":"email","value":"ada@example.com","position":12,"required":true},"#;
        let start = match self.sender {
            Sender::Standard => r#"{"type":"form.submitted","data":["#.to_owned(),
            Sender::LinkHarbor => format!(r#"{{"id":"{id}","event":"form.submitted","data":["#),
            Sender::Redelivery => {
                format!(
                    r#"{{"id":"{id}","delivery_root":"{}","event":"form.submitted","data":["#,
                    new_id()
                )
            }
        };
        let room = self.bytes - start.len() - r#"""]}"#.len();
        format!(
            r#"{start}{}"{}"]}}"#,
            RECORD.repeat(room / RECORD.len()),
            "x".repeat(room % RECORD.len())
        )
    }

    pub fn size(self) -> String {
        match self.bytes {
            ..1024 => format!("{} B", self.bytes),
            1024..0x10_0000 => format!("{} KiB", self.bytes >> 10),
            _ => format!("{} MiB", self.bytes >> 20),
        }
    }
}

impl Sender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::LinkHarbor => "linkharbor",
            Self::Redelivery => "linkharbor redelivery",
        }
    }
}

/// As long as a UUID.
fn new_id() -> String {
    format!("{:036x}", fastrand::u128(..))
}
