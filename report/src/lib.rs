//! `gpu-report`. `gather` asks the database for the `data`, `verdict` judges that, and `page` draws it.

pub mod cli;
pub mod data;
pub mod gather;
pub mod output;
pub mod page;
mod psql;
pub mod verdict;
