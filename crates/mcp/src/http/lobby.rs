//! Bounds the connections, in such a way that peers without the token cannot keep others out.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// Of connections that have shown the token, and again of those that have not. Commands need descriptors too.
pub const MAX_CONNECTIONS: usize = 256;

pub struct Lobby {
    /// The oldest first.
    strangers: Vec<Weak<Guest>>,
    seats: Arc<Semaphore>,
}

/// One connection.
pub struct Guest {
    peer: IpAddr,
    seats: Arc<Semaphore>,
    seat: OnceLock<OwnedSemaphorePermit>,
    dismissal: Notify,
}

impl Lobby {
    pub fn new() -> Lobby {
        Lobby { strangers: Vec::new(), seats: Semaphore::new(MAX_CONNECTIONS).into() }
    }

    /// There is always room: it is made by dismissing the oldest stranger of the peer that has the most.
    pub fn enter(&mut self, peer: IpAddr) -> Arc<Guest> {
        let strangers = self.strangers.iter().filter_map(Weak::upgrade);
        let mut strangers = Vec::from_iter(strangers.filter(|guest| guest.seat.get().is_none()));
        if strangers.len() >= MAX_CONNECTIONS {
            let mut counts = HashMap::<IpAddr, usize>::new();
            strangers.iter().for_each(|guest| *counts.entry(guest.peer).or_default() += 1);
            let most = counts.values().max();
            let oldest = strangers.iter().position(|guest| counts.get(&guest.peer) == most);
            strangers.remove(oldest.unwrap_or(0)).dismissal.notify_one();
        }
        let guest =
            Guest { peer, seats: self.seats.clone(), seat: OnceLock::new(), dismissal: Notify::new() };
        let guest = Arc::new(guest);
        self.strangers = strangers.iter().chain([&guest]).map(Arc::downgrade).collect();
        guest
    }
}

impl Guest {
    /// It has shown the token. Says whether it has a seat, from which it is never dismissed.
    pub fn sit(&self) -> bool {
        self.seat.get().is_some()
            || self.seats.clone().try_acquire_owned().is_ok_and(|seat| self.seat.set(seat).is_ok())
    }

    pub async fn dismissed(&self) {
        self.dismissal.notified().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_displaces_only_its_own_connections() {
        let mut lobby = Lobby::new();
        let [near, far] = [1, 2].map(|host| IpAddr::from([192, 0, 2, host]));
        let (probe, client) = (lobby.enter(near), lobby.enter(far));
        assert!(client.sit());
        let flood = Vec::from_iter((0..2 * MAX_CONNECTIONS).map(|_| lobby.enter(far)));
        let is_dismissed = |guest: &Arc<Guest>| std::pin::pin!(guest.dismissal.notified()).enable();
        assert!(!is_dismissed(&probe) && !is_dismissed(&client));
        let dismissed = Vec::from_iter(flood.iter().map(is_dismissed));
        assert_eq!(dismissed, [vec![true; MAX_CONNECTIONS + 1], vec![false; MAX_CONNECTIONS - 1]].concat());
    }
}
