//! The rules that the table's rows name, by subject.

pub mod driver;
pub mod links;
pub mod memory;
pub mod remembered;
pub mod sensors;
pub mod simple;
pub mod xid;
