//! Behind the real PgBouncer, with a job in PL/Python that starts the stand-in for CUDA.

use harness::db::Db;
use harness::host::uuid;
use harness::server::SUPERUSER;
use harness::workspace::{as_server_user, eventually, new_folder, skip};

use super::{call, claim, count, server};
use crate::monitoring::{Daemon, unpacked};

const POOL_PORT: u16 = 6432;

/// Gives the first bytes of the UUID of the GPU on which the job runs.
const JOB: &str = "CREATE FUNCTION job(library text) RETURNS text LANGUAGE plpython3u AS $$
import ctypes
if 'first_gpu' not in GD:
    cuda, uuid = ctypes.CDLL(library), ctypes.create_string_buffer(16)
    assert cuda.cuInit(0) == 0 and cuda.cuDeviceGetUuid(uuid, 0) == 0
    GD['first_gpu'] = 'GPU-' + uuid.raw[:4].hex()
return GD['first_gpu']$$";

#[apply(case)]
fn backend_that_has_started_cuda_never_reports_another_gpu() {
    let (host, server) = server(3);
    let (mut db, folder) = (server.db(), new_folder());
    if db.try_rows(&format!("CREATE EXTENSION plpython3u; {JOB}")).is_err() {
        skip("this server has no PL/Python");
    }
    // A file, as a driver's is, so that the process maps it under this name.
    let library = host.folder.join("libcuda.so.535.104.05");
    std::fs::copy(host.folder.join("libcuda.so.1"), &library).unwrap();
    let job = format!("SELECT job('{}')", library.display());
    let settings = format!(
        "[databases]\npostgres = host={} port={} user={SUPERUSER}\n[pgbouncer]\nunix_socket_dir = {}\n\
         listen_port = {POOL_PORT}\nauth_type = any\ndefault_pool_size = 1\nignore_startup_parameters = options\n",
        server.folder().display(),
        server.port,
        folder.display()
    );
    std::fs::write(folder.join("pool.ini"), settings).unwrap();
    let _pool =
        Daemon::start(as_server_user(unpacked("usr/sbin/pgbouncer")).arg(folder.join("pool.ini")), &folder.join("log"));
    let connect = || Db::try_connect(&folder, POOL_PORT, SUPERUSER, "postgres", "");
    eventually("the pool takes connections", || connect().is_ok());

    assert_eq!(claim(&mut connect().unwrap(), ""), uuid(0));
    eventually("the pool's DISCARD ALL ends a claim that CUDA has not seen", || count(&mut db, "true") == 0);

    claim(&mut db, "");
    let mut client = connect().unwrap();
    assert_eq!([claim(&mut client, "1, 8"), client.one(&job)], [uuid(1), uuid(1)[..12].into()]);
    client.rows("SELECT gpu_config.release_devices()");
    assert_has!(client.warnings().concat(), "stays, as this backend has started CUDA");
    drop(client);

    db.rows("SELECT gpu_config.release_devices()");
    let mut next = connect().unwrap();
    assert_eq!(next.one("SELECT gpu_config.visible_devices('nvidia')"), format!("{{{}}}", uuid(1)));
    for too_much in ["2, 8", "1, 9", ""] {
        assert_has!(next.fails(&call(too_much), "55000"), uuid(1));
    }
    assert_eq!([claim(&mut next, "1, 4"), next.one(&job)], [uuid(1), uuid(1)[..12].into()]);
    assert_eq!(count(&mut db, "true"), 1);

    // Such a backend would refuse every later client.
    host.set("gpus/1/ecc_errors", 1);
    drop(next);
    // Through psql, as the tests' own client loses an error if the connection closes right after it.
    let mut psql = server.tool("psql");
    psql.env("PGHOST", &folder).env("PGPORT", POOL_PORT.to_string());
    let ended = psql.args(["-X", "-v", "VERBOSITY=verbose", "-c", &call("1, 4")]).output().unwrap();
    assert_has!(String::from_utf8_lossy(&ended.stderr), "FATAL:  55000", uuid(1), "so it ends");
    assert_eq!(claim(&mut connect().unwrap(), ""), uuid(0));

    db.rows(&job);
    assert_has!(db.fails(&call(""), "55000"), "CUDA");
}
