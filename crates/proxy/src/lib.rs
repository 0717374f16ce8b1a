//! The proxy by which a command reaches the hosts that its policy allows, and no others.
//!
//! A [`Proxy`] speaks HTTP, CONNECT and SOCKS5 on one port, to whoever shows a [`Ticket`]. A [`Worker`] is
//! the thread that serves it, and that forwards plain ports.

#![forbid(unsafe_code)]

mod answer;
mod body;
mod dial;
#[cfg(test)]
mod fuzz;
mod head;
mod judge;
mod refusal;
mod requests;
mod socks;
mod ticket;
mod tls;
mod tunnel;
mod wire;
mod worker;

pub use dial::connect_as_client;
pub use judge::{Blocked, Failure, resolve};
pub use ticket::{Proxy, Ticket};
pub use worker::{Service, Worker};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
stockade_fuzz::targets! {
    http_head: fuzz::HTTP_HEAD,
    http_answer: fuzz::HTTP_ANSWER,
    socks: fuzz::SOCKS,
    tls_hello: fuzz::TLS_HELLO,
    upstream_url: fuzz::UPSTREAM_URL,
}
