//! Simulated hosts and throw-away servers, for the tests and the benchmark.

pub mod db;
pub mod five_hosts;
pub mod greenplum;
pub mod host;
pub mod postgresql;
pub mod shell_engine;
pub mod timing;
pub mod workspace;
