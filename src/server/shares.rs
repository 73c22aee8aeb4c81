//! Shares the connections among the endpoints, so that one whose application hangs leaves room for
//! the others.

use std::sync::Arc;

use crate::mutex::Mutex;

pub(super) struct Shares {
    connections: usize,
    /// The number of requests in progress at each endpoint.
    requests: Mutex<Vec<usize>>,
}

/// One request's place. Dropping it gives the place back.
pub(super) struct Share {
    shares: Arc<Shares>,
    endpoint: usize,
}

impl Shares {
    pub(super) fn new(connections: usize, endpoints: usize) -> Arc<Self> {
        Arc::new(Self {
            connections,
            requests: Mutex::new(vec![0; endpoints]),
        })
    }

    /// An endpoint may hold as many places as are still free, so it gets at most half of what the
    /// others leave. A lone endpoint leaves only a few, for health probes.
    pub(super) fn take(self: &Arc<Self>, endpoint: usize) -> Option<Arc<Share>> {
        let mut requests = self.requests.lock();
        let free = self.connections - requests.iter().sum::<usize>();
        let places_for_each_free_one = if requests.len() == 1 { 63 } else { 1 };
        if requests[endpoint] >= free.saturating_mul(places_for_each_free_one) {
            return None;
        }
        requests[endpoint] += 1;
        Some(Arc::new(Share {
            shares: self.clone(),
            endpoint,
        }))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shares.requests.lock()[self.endpoint] -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    #[test]
    fn each_endpoint_leaves_room_for_the_next() {
        let fill = |shares: &Arc<Shares>, endpoint| -> Vec<_> {
            iter::from_fn(|| shares.take(endpoint)).collect()
        };
        let shares = Shares::new(4096, 3);
        let places = [0, 1, 2].map(|endpoint| fill(&shares, endpoint));
        assert_eq!(places.each_ref().map(Vec::len), [2048, 1024, 512]);
        drop(places);
        assert_eq!(fill(&shares, 2).len(), 2048);
        assert_eq!(fill(&Shares::new(4096, 1), 0).len(), 4032);
    }
}
