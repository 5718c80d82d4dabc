//! Plain data. Of the rest of this crate it imports only the device test's own data.

pub mod bus_id;
pub mod claim;
pub mod clock;
pub mod counts;
pub mod device;
pub mod failed_test;
pub mod heat;
pub mod inventory;
pub mod judged;
pub mod limits;
pub mod logged_error;
pub mod memory_use;
pub mod metric;
pub mod policy;
pub mod problem;
pub mod record;
pub mod remembered;
pub mod report;
pub mod room;
pub mod sanitize;
pub mod scan;
pub mod seen;
pub mod signals;
pub mod unit;
pub mod xid;
