//! A throw-away Greenplum 6 cluster of several "hosts" on the loopback address, with no ssh.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use nix::sys::signal::Signal;

use crate::db::literal;
use crate::host::Host;
use crate::postgresql::Server;
use crate::workspace::{eventually, run, skip, stage_server};

pub const UTILITY: &str = "-c gp_session_role=utility";

fn home() -> PathBuf {
    std::env::var_os("GPHOME").unwrap_or("/usr/local/greenplum-db".into()).into()
}

pub fn is_installed() -> bool {
    home().join("bin/postgres").exists()
}

pub fn pg_config() -> PathBuf {
    if !is_installed() {
        skip("no Greenplum in GPHOME or /usr/local/greenplum-db");
    }
    home().join("bin/pg_config")
}

static STAGED: LazyLock<PathBuf> = LazyLock::new(|| stage_server(&pg_config(), &["install-files"]));

pub fn staged() -> PathBuf {
    pg_config();
    STAGED.clone()
}

/// Where a segment lives.
pub type Seat<'a> = (&'a str, &'a Host);

pub struct Greenplum {
    pub coordinator: Server,
    /// By content id.
    pub primaries: Vec<Server>,
    pub mirrors: Vec<Server>,
}

impl Greenplum {
    /// `mirrors` is empty, or has one seat for each primary. The coordinator's host is `phoenix-m`.
    pub fn start(bin: &std::path::Path, primaries: &[Seat], mirrors: &[Seat]) -> Greenplum {
        let mut registrations = Vec::new();
        let mut register = |server: &mut Server, (hostname, host): Seat, content: i32, role: char| {
            let dbid = registrations.len() + 1;
            server.port = free_port();
            server.environment.push(("LD_LIBRARY_PATH".into(), bin.join("../lib").display().to_string()));
            server.environment.push(("GPHOME".into(), install_probe(host, bin).display().to_string()));
            let data = literal(server.data.to_str().unwrap());
            registrations.push(format!(
                "SELECT gp_add_segment({dbid}::int2, {content}::int2, '{role}', '{role}', 'n', 'u', {}, '{hostname}', '127.0.0.1', {data})",
                server.port
            ));
            dbid
        };
        let mut prepare = |seat: Seat, content: i32| {
            let mut server = Server::prepare(bin, seat.1);
            let dbid = register(&mut server, seat, content, 'p');
            std::fs::write(server.data.join("internal.auto.conf"), format!("gp_dbid = {dbid}\n")).unwrap();
            std::fs::write(
                server.data.join("pg_hba.conf"),
                "local all all trust\nhost all all 127.0.0.1/32 trust\nhost replication all 127.0.0.1/32 trust\n",
            )
            .unwrap();
            server.configure(&format!(
                "gp_contentid = {content}\nlisten_addresses = '127.0.0.1'\ngp_interconnect_address_type = unicast\n\
                 logging_collector = off\nshared_buffers = 16MB\nmax_connections = {}\nmax_prepared_transactions = 30",
                if content < 0 { 30 } else { 100 }
            ));
            server
        };
        let mut coordinator = prepare(("phoenix-m", &Host::new(&crate::host::gpus(0))), -1);
        let mut primaries: Vec<Server> = (0..).zip(primaries).map(|(content, &seat)| prepare(seat, content)).collect();
        primaries.iter_mut().for_each(|primary| primary.launch(&[]));
        primaries.iter_mut().for_each(|primary| drop(primary.await_connections(UTILITY)));

        let mirror = |(content, &seat): (i32, &Seat)| {
            let mut mirror = Server::adopt(bin, seat.1);
            let dbid = register(&mut mirror, seat, content, 'm');
            let mut copy = primaries[content as usize].tool("pg_basebackup");
            run(copy
                .args([
                    "-h",
                    "127.0.0.1",
                    "-R",
                    "-X",
                    "stream",
                    "-c",
                    "fast",
                    "--target-gp-dbid",
                    &dbid.to_string(),
                    "-D",
                ])
                .arg(&mirror.data));
            mirror.configure(&format!("include '{}'", seat.1.conf_file().display()));
            mirror.launch(&[]);
            mirror
        };
        let mirrors: Vec<Server> = (0..).zip(mirrors).map(mirror).collect();

        coordinator.launch(&["-c", "gp_role=utility"]);
        coordinator.await_connections(UTILITY).rows(&registrations.join(";"));
        coordinator.stop(Signal::SIGINT);
        coordinator.launch(&["-E"]);
        let mut db = coordinator.await_connections("");
        eventually("the mirrors are in step", || {
            db.rows("SELECT gp_request_fts_probe_scan()");
            db.one("SELECT count(*) FROM gp_segment_configuration WHERE role = 'm' AND mode <> 's'") == "0"
        });
        Greenplum { coordinator, primaries, mirrors }
    }
}

/// Each host has a GPHOME of its own, so that one can lose its probe. Returns that folder.
pub fn install_probe(host: &Host, bin: &std::path::Path) -> PathBuf {
    let home = host.folder.join("gphome");
    std::fs::create_dir_all(home.join("bin")).unwrap();
    let _ = std::fs::remove_file(home.join("bin/gpu-probe"));
    std::os::unix::fs::symlink(bin.join("gpu-probe"), home.join("bin/gpu-probe")).unwrap();
    home
}

/// Below the ephemeral range, where no outgoing connection can take it meanwhile.
fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let next = || first + NEXT.fetch_add(1, Ordering::Relaxed);
    std::iter::repeat_with(next).find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()).unwrap()
}
