//! Counts and logs what the server refuses before any endpoint's layer sees it.

use std::sync::LazyLock;

use crate::observe::LogLimit;

#[derive(Clone, Copy)]
pub(in crate::server) enum ServerRefusal {
    TooManyConnections,
    IdleConnectionClosed,
    HeadTooLarge,
    HeadMalformed,
    HeadTimeout,
    UnknownPath,
    WrongMethod,
    EndpointBusy,
}

impl ServerRefusal {
    pub(in crate::server) const ALL: [Self; 8] = [
        Self::TooManyConnections,
        Self::IdleConnectionClosed,
        Self::HeadTooLarge,
        Self::HeadMalformed,
        Self::HeadTimeout,
        Self::UnknownPath,
        Self::WrongMethod,
        Self::EndpointBusy,
    ];

    pub(in crate::server) fn code(self) -> &'static str {
        match self {
            Self::TooManyConnections => "too_many_connections",
            Self::IdleConnectionClosed => "idle_connection_closed",
            Self::HeadTooLarge => "head_too_large",
            Self::HeadMalformed => "head_malformed",
            Self::HeadTimeout => "head_timeout",
            Self::UnknownPath => "unknown_path",
            Self::WrongMethod => "wrong_method",
            Self::EndpointBusy => "endpoint_busy",
        }
    }

    pub(in crate::server) fn cause(self) -> &'static str {
        match self {
            Self::TooManyConnections => "max_connections is reached, and no connection is idle",
            Self::IdleConnectionClosed => {
                "max_connections is reached, so an idle connection has made room for a new one"
            }
            Self::HeadTooLarge => "the request's head has over 64 KiB or over 100 headers",
            Self::HeadMalformed => "the request is not plain HTTP/1.1",
            Self::HeadTimeout => "the request's head did not arrive in time",
            Self::UnknownPath => "no endpoint has this path",
            Self::WrongMethod => "the sender does not use this method",
            Self::EndpointBusy => "this endpoint has its whole share of the connections",
        }
    }

    /// `request` is the method and the path, if they are known.
    pub(in crate::server) fn report(self, listener: &'static str, request: Option<&str>) {
        // Anyone can cause a refusal.
        static LIMITS: LazyLock<[LogLimit; ServerRefusal::ALL.len()]> =
            LazyLock::new(Default::default);

        self.count(listener, 1);
        if let Some(skipped) = LIMITS[self as usize].admit() {
            tracing::warn!(
                target: "tower_webhook::serve",
                listener,
                code = self.code(),
                request,
                not_logged = (skipped > 0).then_some(skipped),
                "refused: {}",
                self.cause()
            );
        }
    }

    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(in crate::server) fn count(self, listener: &'static str, count: u64) {
        #[cfg(feature = "metrics")]
        {
            metrics::counter!("tower_webhook_refusals_total", "listener" => listener, "reason" => self.code()).increment(count);
            if matches!(self, Self::TooManyConnections) {
                metrics::counter!("tower_webhook_connections_refused_total", "listener" => listener).increment(count);
            }
        }
    }
}
