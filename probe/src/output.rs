//! Text for people. The JSON is `Report::to_json`.

pub mod check;
pub mod descriptions;
pub mod metrics;
mod performance_data;
pub mod table;
