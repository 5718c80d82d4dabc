//! Through SQL on the PostgreSQL that `PG_CONFIG` names, with the module.

mod arguments;
mod callers;
mod environment;
mod examples;
mod installation;
mod interface;
mod listing;
mod placement;
mod privileges;
mod processes;
mod views;

use suite::host::{Host, gpus};
use suite::postgresql::Server;

pub const CASES: &[&[crate::Case]] = &[
    arguments::CASES,
    callers::CASES,
    environment::CASES,
    examples::CASES,
    installation::CASES,
    interface::CASES,
    listing::CASES,
    placement::CASES,
    privileges::CASES,
    processes::CASES,
    views::CASES,
];

/// A server on a host with that many GPUs.
fn server(count: usize) -> (Host, Server) {
    let host = Host::new(&gpus(count));
    let server = Server::on(&host);
    (host, server)
}
