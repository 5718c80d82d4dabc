//! The shared SQL on a plain PostgreSQL, with a program in place of Greenplum's external tables.

use std::path::{Path, PathBuf};

use crate::host::{Host, gpus};
use crate::server::Server;
use crate::workspace::{repository, stage_server, write_script};

pub fn stage(pg_config: &Path) -> PathBuf {
    stage_server(pg_config, &["install-sql", "ENGINE=shell-engine"])
}

/// The shell command of Greenplum's engine file, which takes its arguments from the script's.
pub fn greenplum_command() -> String {
    std::fs::read_to_string(repository().join("sql/engines/greenplum/probe.sh"))
        .unwrap()
        .replace("@ARGUMENT@", "\"$@\"")
}

/// `answers` is the program's script. The cluster has four primaries on each host.
pub fn start(bin: &Path, hostnames: &[String], answers: &str) -> Server {
    let mut server = Server::prepare(bin, &Host::new(&gpus(0)));
    let program = server.folder().join("answers");
    write_script(&program, answers);
    server.configure(&format!("test.answers = '{}'", program.display()));
    server.start();
    server.db().rows(&format!(
        "CREATE SCHEMA madlib; CREATE EXTENSION gpu_config SCHEMA madlib;
         INSERT INTO gpu_config._nodes VALUES (-1, 1, -1, 'coordinator', 'phoenix-m', '127.0.0.1', 1, false, false);
         INSERT INTO gpu_config._nodes
         SELECT 4 * host + rank - 4, 4 * host + rank - 2, 4 * host + rank - 4, 'primary', hostname, '127.0.0.1',
                5432 + rank, true, true
         FROM unnest('{{{}}}'::text[]) WITH ORDINALITY AS h (hostname, host), generate_series(0, 3) rank;
         CREATE VIEW gp_segment_configuration AS SELECT dbid, content, 'p'::text AS role, hostname FROM gpu_config._nodes",
        hostnames.join(",")
    ));
    server
}
