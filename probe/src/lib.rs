//! Finds a host's accelerators and judges their health.
//!
//! [`survey`] scans the PCI bus, has `supervise` run one of the `readers` per family in a child
//! process, and turns what comes back into a [`report::Report`].

pub mod bus_id;
pub mod cli;
pub mod device;
pub mod family;
pub mod pci;
pub mod problem;
pub mod readers;
pub mod reading;
pub mod report;
pub mod settings;
pub mod source;
pub mod survey;
pub mod table;
pub mod visibility;

mod backends;
mod describe;
mod health;
mod host;
mod links;
mod supervise;
mod sysfs;
mod text;
mod witness;
