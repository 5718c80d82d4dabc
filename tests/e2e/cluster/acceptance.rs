use harness::db::{READERS, needs_the_driver};
use harness::five_hosts::{FiveHosts, fixture};

use super::driver_starts;

#[apply(case)]
fn madlibs_published_run(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("SELECT * FROM madlib.gpu_configuration('host_gpu_mapping')");
    let described = |row: csv::StringRecord| {
        format!(
            "{}|device: {}, name: {}, pci bus id: {}, compute capability: {}",
            &row[0], &row[1], &row[2], &row[4], &row[5]
        )
    };
    let rows = db.rows("SELECT * FROM host_gpu_mapping ORDER BY hostname, gpu_descr");
    assert_eq!((rows.len(), rows), (14, fixture().into_iter().map(described).collect()));

    db.rows("SELECT * FROM madlib.gpu_configuration('host_gpu_mapping_nvidia', 'nvidia')");
    let listed = |row: csv::StringRecord| format!("{}|GPU {}: {} (UUID: {})", &row[0], &row[1], &row[2], &row[3]);
    let rows = db.rows("SELECT * FROM host_gpu_mapping_nvidia ORDER BY hostname, gpu_descr");
    assert_eq!(rows, fixture().into_iter().map(listed).collect::<Vec<_>>());

    db.rows(
        "CREATE TABLE segments_to_use AS SELECT DISTINCT dbid, hostname FROM gp_segment_configuration
         JOIN host_gpu_mapping_nvidia USING (hostname) WHERE role='p' AND content>=0",
    );
    let segments: Vec<_> = (2..=9).chain(14..=21).map(|dbid| format!("{dbid}|phoenix{}", (dbid - 2) / 4)).collect();
    assert_eq!(db.rows("SELECT * FROM segments_to_use ORDER BY dbid"), segments);
    assert_eq!(db.warnings(), [""; 0]);
}

#[apply(case)]
fn each_call_starts_each_driver_once(cluster: &FiveHosts) {
    let mut db = cluster.db();
    db.rows("CREATE TABLE baseline AS SELECT * FROM gpu_config.devices");
    for reader in READERS {
        cluster.hosts.iter().for_each(|host| host.forget_calls());
        db.rows(&format!("SELECT * FROM {reader}"));
        let expected = usize::from(needs_the_driver(reader));
        assert_eq!(driver_starts(cluster), [expected; 5], "{reader}");
    }
}

#[apply(case)]
fn each_host_has_its_own_settings(cluster: &FiveHosts) {
    let mut db = cluster.db();
    cluster.hosts[0]
        .configure("gpu_config.allowed_devices = 'none'\nGPU_CONFIG.allowed_devices '0, 1' # the last one wins");
    db.rows("SET gpu_config.allowed_devices = 'none'");
    // A Citus coordinator probes its own host, with the session's settings.
    if !cluster.is_citus() {
        db.rows("SET gpu_config.nvidia_smi_path = '/blabla'");
    }
    assert_eq!(db.listing("nvidia").len(), 12);
    cluster.hosts[3].configure("gpu_config.nvidia_smi_path = '/blabla'");
    assert_has!(db.fails("SELECT gpu_configuration('t')", "22023"), "phoenix3", "/blabla", "gpconfig");
    assert_eq!(db.one("SELECT count(*) FROM pg_class WHERE relname = 't'"), "0");
    assert_eq!(db.one("SELECT hostname FROM gpu_config.hosts WHERE status = 'bad_setting'"), "phoenix3");
}

#[apply(case)]
fn other_families_and_artificial_devices(cluster: &FiveHosts) {
    let mut db = cluster.db();
    cluster.hosts[1].add_pci("0000:03:00.0", [0x1002, 0x740f, 0x0380], Some("amdgpu"));
    assert_eq!(db.listing("rocm"), ["phoenix1|GPU 0: AMD Instinct MI210 (PCI: 0000:03:00.0)"]);
    let more = usize::from(cluster.is_citus());
    assert_eq!(["all", "auto", "cpu", "none"].map(|source| db.listing(source).len()), [15, 15 + more, 5 + more, 0]);
    assert_has!(db.listing("auto")[6 + more], "phoenix2|CPU 0: ");
    cluster.hosts.iter().for_each(|host| host.configure("gpu_config.artificial_devices = 2"));
    assert_eq!(
        db.one("SELECT count(DISTINCT uuid), min(name), max(name) FROM gpu_config.devices"),
        "10|Artificial|Artificial"
    );
}
