//! The cluster of MADlib's published acceptance run: five hosts with four primaries each.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::citus_cluster::{self, Citus};
use crate::db::Db;
use crate::greenplum_cluster::{self, Greenplum, Seat};
use crate::host::{Host, gpu, gpus, gpus_of_host};
use crate::server::Server;
use crate::shell_engine;
use crate::workspace::{built, repository, write_script};

/// The fixture's rows: hostname, index, name, UUID, bus id and compute capability.
pub fn fixture() -> Vec<csv::StringRecord> {
    let path = repository().join("tests/fixtures/madlib-cluster.tsv");
    csv::ReaderBuilder::new().delimiter(b'\t').from_path(path).unwrap().records().map(Result::unwrap).collect()
}

pub fn hostname(number: usize) -> String {
    format!("phoenix{number}")
}

pub fn scenario(number: usize) -> Value {
    let rows = fixture().into_iter().filter(|row| row[0] == hostname(number));
    let mut scenario = gpus(0);
    scenario["gpus"] = (rows.enumerate())
        .map(|(index, row)| {
            let mut gpu = gpu(index);
            (gpu["name"], gpu["uuid"], gpu["bus_id"]) = (row[2].into(), row[3].into(), row[4].into());
            gpu
        })
        .collect();
    scenario
}

pub const ACCEPT_UNEVEN: &str = "gpu_config.accepted_problems = 'fewer_devices@phoenix1, fewer_devices@phoenix2'";

/// Of the orders among a script's arguments, this keeps the segment's own, and ends if there is none.
const OWN_ORDER: &str = r#"if [ "${1-}" = --obey ]; then
    own=$(printf '%s\n' "$@" | sed -n "s/^$GP_SEGMENT_ID://p"); [ -n "$own" ] || exit 0; set -- "--obey=$own"; fi"#;

enum Servers {
    Greenplum(Greenplum),
    Citus(Citus),
    Shell(Server),
}

pub struct FiveHosts {
    pub hosts: Vec<Host>,
    /// Set for each connection.
    pub options: &'static str,
    probe_folder: PathBuf,
    servers: Servers,
}

fn hosts() -> Vec<Host> {
    (0..5).map(|number| Host::new(&scenario(number)).named(&hostname(number))).collect()
}

fn seats<'a>(names: &'a [String], hosts: &'a [Host], on_each_host: usize) -> Vec<Seat<'a>> {
    let mut seats = Vec::new();
    for (name, host) in names.iter().zip(hosts) {
        seats.extend(vec![(name.as_str(), host); on_each_host]);
    }
    seats
}

impl FiveHosts {
    pub fn on_greenplum() -> FiveHosts {
        FiveHosts::on_staged_greenplum(greenplum_cluster::staged())
    }

    pub fn on_staged_greenplum(bin: PathBuf) -> FiveHosts {
        let (hosts, names) = (hosts(), [0, 1, 2, 3, 4].map(hostname));
        let cluster = Greenplum::start(&bin, &seats(&names, &hosts, 4), &[]);
        cluster.coordinator.db().rows("CREATE SCHEMA madlib; CREATE EXTENSION gpu_config SCHEMA madlib");
        FiveHosts { hosts, options: "", probe_folder: bin, servers: Servers::Greenplum(cluster) }
    }

    /// With one primary on each host, whose mirror is on the next.
    pub fn on_greenplum_with_mirrors() -> FiveHosts {
        let (bin, hosts, names) = (greenplum_cluster::staged(), hosts(), [0, 1, 2, 3, 4].map(hostname));
        let primaries = seats(&names, &hosts, 1);
        let mut mirrors = primaries.clone();
        mirrors.rotate_left(1);
        let cluster = Greenplum::start(&bin, &primaries, &mirrors);
        cluster.coordinator.db().rows("CREATE SCHEMA madlib; CREATE EXTENSION gpu_config SCHEMA madlib");
        FiveHosts { hosts, options: "", probe_folder: bin, servers: Servers::Greenplum(cluster) }
    }

    pub fn on_citus() -> FiveHosts {
        let (bin, hosts, names) = (citus_cluster::staged(), hosts(), [0, 1, 2, 3, 4].map(hostname));
        let cluster = Citus::start(&bin, &seats(&names, &hosts, 4));
        for (number, worker) in cluster.workers.iter().enumerate() {
            hosts[number / 4].reload_on_configure(worker.pid());
        }
        let mut db = cluster.coordinator.db();
        db.rows("CREATE SCHEMA madlib");
        db.rows("CREATE EXTENSION gpu_config SCHEMA madlib");
        db.rows(
            "SET citus.enable_ddl_propagation = off;
             CREATE VIEW gp_segment_configuration AS
             SELECT nodeid AS dbid, coalesce(nullif(groupid, 0), -1) AS content, 'p'::text AS role, nodename AS hostname
             FROM pg_dist_node",
        );
        FiveHosts { hosts, options: "", probe_folder: built(""), servers: Servers::Citus(cluster) }
    }

    /// Runs the command of Greenplum's engine file once for each host, as Greenplum would.
    pub fn through_a_shell(pg_config: &Path) -> FiveHosts {
        let (hosts, probe_folder) = (hosts(), built(""));
        let on_host = |(number, host): (usize, &Host)| {
            let (home, conf) = (greenplum_cluster::install_probe(host, &probe_folder), host.conf_file());
            let (home, conf, folder) = (home.display(), conf.display(), host.folder.display());
            let variables =
                format!("GPHOME={home} GP_SEG_PG_CONF={conf} GP_SEG_DATADIR={folder} PATH={folder}:/usr/bin:/bin");
            format!(
                "(export {variables} GP_SEGMENT_ID={}\n{OWN_ORDER}\n{})\n",
                4 * number,
                shell_engine::greenplum_command()
            )
        };
        let answers: String = hosts.iter().enumerate().map(on_host).collect();
        let server = shell_engine::start(&shell_engine::stage(pg_config), &[0, 1, 2, 3, 4].map(hostname), &answers);
        FiveHosts { hosts, options: "", probe_folder, servers: Servers::Shell(server) }
    }

    pub fn coordinator(&self) -> &Server {
        match &self.servers {
            Servers::Greenplum(cluster) => &cluster.coordinator,
            Servers::Citus(cluster) => &cluster.coordinator,
            Servers::Shell(server) => server,
        }
    }

    /// A connection to each server that has a catalog of its own. Its DDL stays there.
    pub fn each_catalog(&self) -> Vec<Db> {
        let Servers::Citus(cluster) = &self.servers else { return vec![self.coordinator().db()] };
        let mut nodes: Vec<Db> = cluster.workers.iter().chain([&cluster.coordinator]).map(Server::db).collect();
        for node in &mut nodes {
            node.rows("SET citus.enable_ddl_propagation = off");
        }
        nodes
    }

    pub fn is_greenplum(&self) -> bool {
        matches!(self.servers, Servers::Greenplum(_))
    }

    /// There the coordinator's host is probed too.
    pub fn is_citus(&self) -> bool {
        matches!(self.servers, Servers::Citus(_))
    }

    pub fn greenplum(&mut self) -> &mut Greenplum {
        let Servers::Greenplum(cluster) = &mut self.servers else { panic!("this is no Greenplum") };
        cluster
    }

    /// Gives every host these settings, as gpconfig does.
    pub fn configure(&self, settings: &str) {
        for host in &self.hosts {
            host.configure(settings);
        }
    }

    /// Gives every host four healthy GPUs.
    pub fn make_even(&self) {
        for (number, host) in self.hosts.iter().enumerate() {
            host.reset(&gpus_of_host(number, 4));
            greenplum_cluster::install_probe(host, &self.probe_folder);
        }
    }

    /// Puts a script in the place of one host's gpu-probe.
    pub fn replace_probe(&self, number: usize, script: &str) {
        write_script(&self.hosts[number].folder.join("gphome/bin/gpu-probe"), script);
    }

    pub fn db(&self) -> Db {
        self.db_as(crate::server::SUPERUSER, "postgres")
    }

    pub fn db_as(&self, user: &str, database: &str) -> Db {
        let mut db = self.coordinator().db_as(user, database);
        db.rows(&format!("SET search_path = public, madlib; {}", self.options));
        db
    }

    /// Makes every host healthy again, and empties the schema `public`. Two hosts have fewer GPUs than the others,
    /// which they accept until they are configured anew.
    pub fn reset(&self) {
        for (number, host) in self.hosts.iter().enumerate() {
            host.reset(&scenario(number));
            host.configure(ACCEPT_UNEVEN);
            greenplum_cluster::install_probe(host, &self.probe_folder);
        }
        let mut db = self.db();
        db.rows("DROP EXTENSION IF EXISTS gpu_history");
        let owned = "SELECT format('DROP %s IF EXISTS %s CASCADE', CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, oid::regclass)
                     FROM pg_class WHERE relkind IN ('r', 'v') AND relname !~ '^(gp_segment_configuration|citus_)'
                     AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'public')";
        let drops = db.rows(owned).join(";");
        db.rows(&drops);
    }
}
