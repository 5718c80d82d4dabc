//! Keeps two callers from testing one device at once, and from timing copies on one bus at once.
//!
//! A lock in a data directory would not do: the callers may be a shell, or different segments of one host. So the
//! lock is a name among Linux's abstract sockets. Every user can take it, it needs no folder, and the kernel frees
//! it when its last holder ends. Nothing is ever read from the socket.

use std::io;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use uuid::Uuid;

/// What a caller takes while it times copies. No device has such a selector.
pub const BUS: &str = "bus";

/// `what` is a device's selector, or `BUS`. Fails with `AddrInUse` if another process has it.
pub fn take(host_root: &Path, what: &str) -> io::Result<OwnedFd> {
    let full_name = format!("{}:{what}", host_root.canonicalize()?.display());
    // A digest, as the name may have only about 100 bytes.
    let name = format!("gpu_config.test.{}", Uuid::new_v5(&Uuid::NAMESPACE_URL, full_name.as_bytes()));
    Ok(UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)?.into())
}
