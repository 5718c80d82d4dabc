//! A throw-away Greenplum 6 or 7 cluster of several "hosts" on the loopback address, with no ssh.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::Signal;

use crate::db::{Db, literal};
use crate::host::{Host, gpus};
use crate::server::Server;
use crate::workspace::{eventually, free_port, run, skip, stage_server};

pub fn pg_config() -> PathBuf {
    let home = PathBuf::from(std::env::var_os("GPHOME").unwrap_or("/usr/local/greenplum-db".into()));
    if !home.join("bin/postgres").exists() {
        skip("no Greenplum in GPHOME or /usr/local/greenplum-db");
    }
    home.join("bin/pg_config")
}

static STAGED: LazyLock<PathBuf> = LazyLock::new(|| stage_server(&pg_config(), &["install-files"]));
pub static IS_VERSION_6: LazyLock<bool> =
    LazyLock::new(|| run(Command::new(pg_config()).arg("--version")).starts_with("PostgreSQL 9."));

pub fn staged() -> PathBuf {
    // A skip inside the lock would poison it.
    pg_config();
    STAGED.clone()
}

/// The option for a connection to one segment alone.
pub fn utility_mode() -> &'static str {
    if *IS_VERSION_6 { "-c gp_session_role=utility" } else { "-c gp_role=utility" }
}

pub fn launch_segment(segment: &mut Server) {
    segment.launch(if *IS_VERSION_6 { &[] } else { &["-c", "gp_role=execute"] });
}

pub fn launch_coordinator(coordinator: &mut Server) {
    coordinator.launch(if *IS_VERSION_6 { &["-E"] } else { &["-c", "gp_role=dispatch"] });
}

/// The name of a segment's host, and that host.
pub type Seat<'a> = (&'a str, &'a Host);

pub struct Greenplum {
    pub coordinator: Server,
    /// By content id.
    pub primaries: Vec<Server>,
    pub mirrors: Vec<Server>,
}

/// The statements that fill gp_segment_configuration.
#[derive(Default)]
struct Catalog(Vec<String>);

impl Catalog {
    /// Also gives the server its port and environment. Returns its dbid.
    fn register(&mut self, server: &mut Server, (hostname, host): Seat, content: i32, role: char) -> usize {
        let dbid = self.0.len() + 1;
        server.port = free_port();
        server.environment.push(("LD_LIBRARY_PATH".into(), server.bin.join("../lib").display().to_string()));
        server.environment.push(("GPHOME".into(), install_probe(host, &server.bin).display().to_string()));
        let (port, data) = (server.port, literal(server.data.to_str().unwrap()));
        self.0.push(format!(
            "SELECT gp_add_segment({dbid}::int2, {content}::int2, '{role}', '{role}', 'n', 'u', {port}, \
             '{hostname}', '127.0.0.1', {data})"
        ));
        dbid
    }
}

impl Greenplum {
    /// `mirrors` is empty, or has one seat for each primary. The coordinator's host is `phoenix-m`.
    pub fn start(bin: &Path, primaries: &[Seat], mirrors: &[Seat]) -> Greenplum {
        let mut catalog = Catalog::default();
        let coordinator = prepare_primary(bin, ("phoenix-m", &Host::new(&gpus(0))), -1, &mut catalog);
        let mut cluster = Greenplum { coordinator, primaries: Vec::new(), mirrors: Vec::new() };
        for (content, &seat) in (0..).zip(primaries) {
            let mut primary = prepare_primary(bin, seat, content, &mut catalog);
            launch_segment(&mut primary);
            cluster.primaries.push(primary);
        }
        for primary in &mut cluster.primaries {
            primary.await_connections(utility_mode());
        }
        for (content, &seat) in mirrors.iter().enumerate() {
            cluster.mirrors.push(start_mirror(&cluster.primaries[content], seat, content as i32, &mut catalog));
        }

        let coordinator = &mut cluster.coordinator;
        coordinator.launch(&["-c", "gp_role=utility"]);
        coordinator.await_connections(utility_mode()).rows(&catalog.0.join(";"));
        coordinator.stop(Signal::SIGINT);
        launch_coordinator(coordinator);
        let mut db = coordinator.await_connections("");
        eventually("the mirrors are in step", || {
            db.rows("SELECT gp_request_fts_probe_scan()");
            db.one("SELECT count(*) FROM gp_segment_configuration WHERE role = 'm' AND mode <> 's'") == "0"
        });
        cluster
    }

    /// Gives the coordinator a standby, kills it, and promotes the standby in its place.
    pub fn promote_a_standby(&mut self) {
        let mut catalog = Catalog(vec![String::new(); 1 + self.primaries.len() + self.mirrors.len()]);
        let host = Host::new(&gpus(0));
        let mut standby = Server::adopt(&self.coordinator.bin, &host);
        let dbid = catalog.register(&mut standby, ("phoenix-s", &host), -1, 'm');
        self.coordinator.await_connections(utility_mode()).rows(&catalog.0.concat());
        copy_for_replication(&self.coordinator, &standby, dbid);
        launch_coordinator(&mut standby);
        let mut db = self.coordinator.db();
        eventually("the standby follows", || db.rows("SELECT state FROM pg_stat_replication") == ["streaming"]);
        self.coordinator.stop(Signal::SIGQUIT);
        run(standby.tool("pg_ctl").args(["promote", "-D"]).arg(&standby.data));
        self.coordinator = standby;
    }

    pub fn stop_mirror(&mut self, content: usize) {
        self.mirrors[content].stop(Signal::SIGQUIT);
        let mut db = self.coordinator.db();
        let status = format!("SELECT status FROM gp_segment_configuration WHERE content = {content} AND role = 'm'");
        eventually("the mirror is marked down", || {
            db.rows("SELECT gp_request_fts_probe_scan()");
            db.one(&status) == "d"
        });
    }

    /// Kills a primary, and waits until its mirror has taken over.
    pub fn fail_over(&mut self, content: usize) {
        self.primaries[content].stop(Signal::SIGQUIT);
        await_recovery(&mut self.coordinator.db());
    }
}

/// A query for the pid of the session's own process on that segment.
pub fn pid_on_segment(content: usize) -> String {
    format!(
        "SELECT max(pid) FROM (SELECT gp_execution_segment() AS content, * FROM gp_dist_random('pg_stat_activity')) process
         WHERE content = {content} AND sess_id = current_setting('gp_session_id')::int"
    )
}

/// A session's first query after a failover may fail, whatever it reads.
pub fn await_recovery(db: &mut Db) {
    eventually("every content has a working primary", || {
        // Greenplum can wait for ever for the segments of a session that it has just reset.
        let _ = db.try_rows("SET statement_timeout = '10s'");
        let _ = db.try_rows("SELECT gp_request_fts_probe_scan()");
        db.try_rows("SELECT 1 FROM gp_dist_random('gp_id')").is_ok()
    });
    db.rows("RESET statement_timeout");
}

/// A coordinator with no segment, in utility mode, as in Cloudberry's single-node mode.
pub fn start_without_segments(host: &Host) -> Server {
    let mut catalog = Catalog::default();
    let mut coordinator = prepare_primary(&staged(), ("phoenix-m", host), -1, &mut catalog);
    coordinator.launch(&["-c", "gp_role=utility"]);
    coordinator.await_connections(utility_mode()).rows(&catalog.0.join(";"));
    coordinator
}

fn prepare_primary(bin: &Path, seat: Seat, content: i32, catalog: &mut Catalog) -> Server {
    let mut server = Server::prepare(bin, seat.1);
    let dbid = catalog.register(&mut server, seat, content, 'p');
    fs::write(server.data.join("internal.auto.conf"), format!("gp_dbid = {dbid}\n")).unwrap();
    let access = "local all all trust\nhost all all 127.0.0.1/32 trust\nhost replication all 127.0.0.1/32 trust\n";
    fs::write(server.data.join("pg_hba.conf"), access).unwrap();
    server.configure(&format!(
        "gp_contentid = {content}\nlisten_addresses = '127.0.0.1'\ngp_interconnect_address_type = unicast\n\
         logging_collector = off\nshared_buffers = 16MB\nmax_connections = {}\nmax_prepared_transactions = 30\n\
         gp_fts_mark_mirror_down_grace_period = 0",
        if content < 0 { 30 } else { 100 }
    ));
    write_port(&server);
    server
}

/// The management tools look for it in the configuration file.
fn write_port(server: &Server) {
    server.configure(&format!("port = {}", server.port));
}

fn start_mirror(primary: &Server, seat: Seat, content: i32, catalog: &mut Catalog) -> Server {
    let mut mirror = Server::adopt(&primary.bin, seat.1);
    let dbid = catalog.register(&mut mirror, seat, content, 'm');
    copy_for_replication(primary, &mirror, dbid);
    launch_segment(&mut mirror);
    mirror
}

fn copy_for_replication(primary: &Server, follower: &Server, dbid: usize) {
    let mut copy = primary.tool("pg_basebackup");
    copy.args(["-h", "127.0.0.1", "-R", "-X", "stream", "-c", "fast", "--target-gp-dbid", &dbid.to_string()]);
    run(copy.arg("-D").arg(&follower.data));
    write_port(follower);
}

/// Each host has a GPHOME of its own, so that one can lose its probe. Returns that folder.
pub fn install_probe(host: &Host, bin: &Path) -> PathBuf {
    let home = host.folder.join("gphome");
    fs::create_dir_all(home.join("bin")).unwrap();
    let _ = fs::remove_file(home.join("bin/gpu-probe"));
    std::os::unix::fs::symlink(bin.join("gpu-probe"), home.join("bin/gpu-probe")).unwrap();
    home
}
