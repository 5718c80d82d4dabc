//! Through SQL on the PostgreSQL that `PG_CONFIG` names, with the module.

mod arguments;
mod callers;
mod claims;
mod container;
mod device_test;
mod environment;
mod examples;
mod fleet;
mod folder;
mod installation;
mod interface;
mod listing;
mod locale;
mod measured_speeds;
mod placement;
mod placement_properties;
mod policy;
mod privileges;
mod processes;
mod soak;
mod views;

use harness::host::{Host, gpus};
use harness::server::Server;

/// A server on a host with that many GPUs.
fn server(count: usize) -> (Host, Server) {
    let host = Host::new(&gpus(count));
    let server = Server::on(&host);
    (host, server)
}
