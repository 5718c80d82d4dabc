//! Finds a host's accelerators and judges their health. The crate is private to this project, and changes freely.
//!
//! The modules are listed in layers. `docs/contributing/architecture.md` has the map.

// Plain data, tables and parsers, for any process.
pub mod family;
pub mod model;
pub mod order;
pub mod reading;
pub mod request;
pub mod source;
pub mod visibility;

// Files that the kernel answers from memory, which any process may read.
pub mod os;
pub mod settings;

// Every file that the probe or the module writes.
pub mod state;

// Only in a worker process, as this code enters drivers.
pub mod worker;

// Only in a supervisor process, apart from starting one and reading its answer.
pub mod supervise;

// Pure: from a reading to a report.
pub mod assess;
pub mod checks;
pub mod output;

// In the caller's process.
pub mod cli;
pub mod collect;
pub mod device_test;
pub mod obey;
pub mod read;
