use fastrand::Rng;
use gpu_probe::family::FAMILIES;
use harness::db::Db;
use harness::host::{Host, code, gpus, uuid};
use harness::server::Server;
use harness::workspace::skip;

use super::server;
use crate::probe::machines::{self, MAX_1100, MLU370, PartitionIds, WORMHOLE, amd, amd_uuid, with_cards};

fn set(family: &str, ids: &str) -> String {
    format!("SELECT gpu_config.set_visible_devices('{family}', {ids})")
}

/// Sets the ids, and gives what `visible_devices` then says.
#[track_caller]
fn narrow(db: &mut Db, family: &str, ids: &str) -> String {
    db.rows(&set(family, ids));
    db.one(&format!("SELECT gpu_config.visible_devices('{family}')"))
}

/// The selectors of the devices that a job in this session would see.
fn seen(db: &mut Db) -> Vec<String> {
    db.rows("SELECT selector FROM gpu_config.devices WHERE visible AND selector IS NOT NULL")
}

/// A variable as a program that this backend starts gets it.
fn variable(db: &mut Db, name: &str) -> String {
    db.rows(&format!("CREATE TEMP TABLE shown (value text); COPY shown FROM PROGRAM 'printenv {name} || echo unset'"));
    let value = db.one("TABLE shown");
    db.rows("DROP TABLE shown");
    value
}

#[apply(case)]
fn set_read_and_restore() {
    let (_host, server) = server(3);
    let mut db = server.db();
    for (family, ids, expected) in [
        ("nvidia", "NULL", "null"),
        ("furiosa", "'{0,NPU:3}'", "{npu:0,npu:3}"),
        ("ROCm", "'{1}'", "{1}"),
        ("rocm", "NULL", "null"),
        ("nvidia", "'{}'", "{}"),
        // HIP reads CUDA's variable too.
        ("rocm", "NULL", "{}"),
        (" CUDA ", "'{\" 2\",0}'", "{2,0}"),
    ] {
        db.rows(&set(family, ids));
        assert_eq!(db.one(&format!("SELECT gpu_config.visible_devices('{family}')")), expected);
    }
    let visible = "SET gpu_config.max_age = '1h'; SELECT visible FROM gpu_config.devices";
    assert_eq!(db.rows(visible), ["t", "f", "t"]);
    assert_eq!(server.db().rows(visible), ["t", "t", "t"]);
}

#[apply(case)]
fn only_narrows() {
    let started_with = [
        ("CUDA_VISIBLE_DEVICES", "1,2"),
        ("NEURON_RT_VISIBLE_CORES", "0-3"),
        ("HIP_VISIBLE_DEVICES", ""),
        ("ZE_AFFINITY_MASK", "0.1,2"),
    ];
    let server = Server::with_environment(&Host::new(&gpus(3)), &started_with);
    let mut db = server.db();
    for (family, ids) in [
        ("nvidia", "{2}".into()),
        ("nvidia", format!("{{{}}}", uuid(1))),
        ("neuron", "{2-3}".into()),
        ("intel", "{0.1,2.0}".into()),
    ] {
        db.rows(&set(family, &format!("'{ids}'")));
    }
    for (family, ids) in [
        ("nvidia", "{0}".into()),
        ("nvidia", format!("{{{}}}", uuid(0))),
        ("neuron", "{3-4}".into()),
        ("amd", "{0}".into()),
        ("intel", "{0}".into()),
    ] {
        assert_has!(db.fails(&set(family, &format!("'{ids}'")), "42501"), "the server was started with");
    }
    db.rows(&set("nvidia", "NULL"));
    assert_eq!(db.one("SELECT gpu_config.visible_devices('nvidia')"), "{1,2}");
}

#[apply(case)]
fn noset_variable() {
    let noset = [
        ("RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES", "yes"),
        ("RAY_EXPERIMENTAL_NOSET_RBLN_RT_VISIBLE_DEVICES", "TRUE"),
        ("RAY_EXPERIMENTAL_NOSET_TPU_VISIBLE_CHIPS", "0"),
    ];
    let server = Server::with_environment(&Host::new(&gpus(0)), &noset);
    for (family, expected) in [("rbln", "null"), ("metax", "null"), ("nvidia", "{0}"), ("tpu", "{0}")] {
        let rows =
            server.db().rows(&format!("{}; SELECT gpu_config.visible_devices('{family}')", set(family, "'{0}'")));
        assert_eq!(rows[1], expected, "{family}");
    }
}

#[apply(case)]
fn python_sees_the_value() {
    let (_host, server) = server(2);
    let mut db = server.db();
    if db.try_rows("CREATE EXTENSION plpython3u").is_err() {
        skip("this server has no PL/Python");
    }
    db.rows(
        "CREATE FUNCTION seen() RETURNS text LANGUAGE plpython3u AS $$
import ctypes, os
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
return getenv(b'CUDA_VISIBLE_DEVICES').decode() + ' ' + os.environ['CUDA_VISIBLE_DEVICES']$$",
    );
    let mut fresh = server.db();
    fresh.rows(&set("nvidia", "'{1}'"));
    assert_eq!(fresh.one("SELECT seen()"), "1 1");
    // Python has copied the environment by now.
    fresh.rows(&set("nvidia", "'{0}'"));
    assert_eq!(fresh.one("SELECT seen()"), "0 0");
}

#[apply(case)]
fn bad_ids() {
    let (_host, server) = server(1);
    for ids in ["'{NULL}'", "'{\"0,1\"}'", "'{0,0}'", "'{-1}'", "'{\"\"}'", "'{a=b}'", "'{0,GPU-00}'"] {
        assert_has!(server.db().fails(&set("nvidia", ids), "22023"), "CUDA_VISIBLE_DEVICES", "HINT");
    }
    assert_has!(server.db().fails(&set("cpu", "'{0}'"), "22023"), "unknown family \"cpu\"", "tenstorrent");
    server.db().fails("SELECT gpu_config.visible_devices(NULL)", "22023");
}

#[apply(case)]
fn each_family_takes_exactly_the_selectors_that_the_server_has() {
    let mut random = Rng::with_seed(4);
    for family in FAMILIES {
        let host = machines::random_machine(family.name, &mut random).host;
        let selectors = machines::selectors_of(&host);
        let the_servers = machines::some_of(&selectors, &mut random);
        let server = Server::with_environment(&host, &[(family.variable, &the_servers.join(","))]);
        let mut db = server.db();
        for selector in &selectors {
            let call = set(family.name, &format!("ARRAY['{selector}']"));
            if the_servers.contains(selector) {
                db.rows(&call);
                assert_eq!(seen(&mut db), [selector.as_str()], "{}", family.name);
            } else {
                db.fails(&call, "42501");
            }
        }
        assert_eq!(narrow(&mut db, family.name, "'{}'"), "{}");
        assert_eq!(seen(&mut db), [""; 0], "{}", family.name);

        // Placement goes by what the server has, whatever this session chose.
        db.rows(&format!("SELECT gpu_config.place_segments('placed', NULL, '{}')", family.name));
        assert_eq!(db.one("SELECT visible_devices FROM placed"), the_servers[0]);
        db.rows(&set(family.name, "(SELECT string_to_array(visible_devices, ',') FROM placed)"));
        assert_eq!(seen(&mut db), the_servers[..1]);

        db.rows("DISCARD ALL");
        assert_eq!(seen(&mut db), the_servers, "{}", family.name);
    }
}

#[apply(case)]
fn another_variable_of_the_runtime_is_a_limit_too() {
    for (host, family, name) in [
        (amd(&[1; 3], PartitionIds::TheCards), "amd", "CUDA_VISIBLE_DEVICES"),
        (with_cards(&[MLU370; 3]), "cambricon", "MLU_VISIBLE_DEVICES"),
    ] {
        let server = Server::with_environment(&host, &[(name, "1,2")]);
        let mut db = server.db();
        assert_eq!(narrow(&mut db, family, "NULL"), "{1,2}");
        assert_has!(db.fails(&set(family, "'{0,2}'"), "42501"), format!("started with {name}=\"1,2\""));
        assert_eq!(narrow(&mut db, family, "'{2}'"), "{2}");
        assert_eq!(seen(&mut db), ["2"]);
    }
}

#[apply(case)]
fn numbers_after_a_missing_device_stay_closed() {
    let server = Server::with_environment(&with_cards(&[MLU370; 3]), &[("CN_VISIBLE_DEVICES", "2,0,9,1")]);
    let mut db = server.db();
    assert_eq!(seen(&mut db), ["0", "2"]);
    assert_has!(db.fails(&set("cambricon", "'{1}'"), "42501"), "started with \"2,0,9,1\"");
    assert_eq!(narrow(&mut db, "cambricon", "'{0}'"), "{0}");

    // MetaX's name writes NVIDIA's variable.
    let server = Server::with_environment(&Host::new(&gpus(2)), &[("CUDA_VISIBLE_DEVICES", "9,1")]);
    server.db().fails(&set("metax", "'{1}'"), "42501");
}

#[apply(case)]
fn a_choice_for_nvidia_gives_amd_no_device() {
    // With two AMD GPUs, HIP stops at the 3 and sees none.
    let server = Server::with_environment(&Host::new(&gpus(4)), &[("CUDA_VISIBLE_DEVICES", "3,0")]);
    let mut db = server.db();
    assert_eq!(narrow(&mut db, "nvidia", "'{0}'"), "{0}");
    assert_eq!(variable(&mut db, "HIP_VISIBLE_DEVICES"), "3,0");
    db.rows(&set("nvidia", "NULL"));
    assert_eq!(variable(&mut db, "HIP_VISIBLE_DEVICES"), "unset");
}

#[apply(case)]
fn amd_stays_within_rocr_and_takes_the_uuids_that_it_shows() {
    let host = amd(&[1, 1, 2], PartitionIds::TheCards);
    let server = Server::with_environment(&host, &[("ROCR_VISIBLE_DEVICES", "1,2,3")]);
    let mut db = server.db();
    let [hidden, whole, partitioned] = [0, 1, 2].map(|card| amd_uuid(card, None));
    assert_has!(db.fails(&set("amd", &format!("'{{{hidden}}}'")), "42501"), "ROCR_VISIBLE_DEVICES=\"1,2,3\"");
    assert_eq!(narrow(&mut db, "amd", &format!("'{{{}}}'", whole.to_uppercase())), format!("{{{whole}}}"));
    assert_eq!(seen(&mut db), ["0"]);
    // ROCm does not know this UUID, so the partition's number is written.
    assert_eq!(narrow(&mut db, "amd", &format!("'{{{partitioned}/1}}'")), "{2}");
    assert_has!(db.fails(&set("amd", &format!("'{{0,{whole}}}'")), "22023"), "repeated");
}

#[apply(case)]
fn intel_never_gets_an_empty_mask() {
    let started_with = [("ZE_AFFINITY_MASK", "1,2,3"), ("ONEAPI_DEVICE_SELECTOR", "level_zero:1,2")];
    let server = Server::with_environment(&with_cards(&[MAX_1100; 4]), &started_with);
    let mut db = server.db();
    assert_eq!(narrow(&mut db, "intel", "'{}'"), "{}");
    assert_eq!(variable(&mut db, "ZE_AFFINITY_MASK"), "9999");
    db.fails(&set("intel", "'{1}'"), "42501");
    // Under the new mask, SYCL's numbers would name nothing.
    assert_eq!(narrow(&mut db, "intel", "'{2-3}'"), "{2,3}");
    assert_eq!(variable(&mut db, "ZE_AFFINITY_MASK"), "2,3");
    assert_eq!(variable(&mut db, "ONEAPI_DEVICE_SELECTOR"), "level_zero:*");
    assert_eq!(narrow(&mut db, "intel", "NULL"), "{2,3}");
    assert_eq!(variable(&mut db, "ONEAPI_DEVICE_SELECTOR"), "level_zero:1,2");
}

#[apply(case)]
fn a_tenstorrent_address_does_not_pass_for_a_number() {
    let started_with = [("TT_VISIBLE_DEVICES", "0,0000:03:00.0")];
    let server = Server::with_environment(&with_cards(&[WORMHOLE; 3]), &started_with);
    let mut db = server.db();
    assert_eq!(seen(&mut db), ["0", "2"]);
    db.fails(&set("tenstorrent", "'{0000:02:00.0}'"), "42501");
    db.rows(&set("tenstorrent", "'{0000:03:00.0}'"));
    assert_eq!(seen(&mut db), ["2"]);
}

#[apply(case)]
fn ids_are_written_as_each_runtime_needs_them() {
    let (_host, server) = server(0);
    let mut db = server.db();
    assert_eq!(narrow(&mut db, "ascend", "'{10,2-3}'"), "{2,3,10}");
    assert_eq!(narrow(&mut db, "cambricon", "'{3,0-1}'"), "{3,0,1}");
    assert_eq!(narrow(&mut db, "amd", "'{}'"), "{}");
    assert_eq!(variable(&mut db, "HIP_VISIBLE_DEVICES"), "-1");
}

#[apply(case)]
fn a_slice_of_a_tpu_host_gets_its_bounds() {
    let server = Server::with_environment(&Host::new(&gpus(0)), &[("TPU_CHIPS_PER_HOST_BOUNDS", "2,2,1")]);
    let mut db = server.db();
    for (ids, chips, hosts) in [
        ("'{0}'", "1,1,1", "1,1,1"),
        ("'{0,1,2,3}'", "2,2,1", "unset"),
        ("'{2,3}'", "1,2,1", "1,1,1"),
        ("NULL", "2,2,1", "unset"),
    ] {
        db.rows(&set("tpu", ids));
        let bounds = ["TPU_CHIPS_PER_HOST_BOUNDS", "TPU_HOST_BOUNDS"].map(|name| variable(&mut db, name));
        assert_eq!(bounds, [chips, hosts], "{ids}");
    }
}

#[apply(case)]
fn a_uuid_must_name_one_device() {
    let (host, server) = server(2);
    let mut db = server.db();
    assert_eq!(narrow(&mut db, "nvidia", "'{GPU-01}'"), "{GPU-01}");
    for (family, id) in [("nvidia", uuid(7)), ("nvidia", "GPU-0".into()), ("amd", amd_uuid(0, None))] {
        assert_has!(db.fails(&set(family, &format!("'{{{id}}}'")), "22023"), id, "does not name one device", "HINT");
    }
    assert_has!(db.fails(&set("nvidia", &format!("'{{GPU-01,{}}}'", uuid(1))), "22023"), "repeated");
    assert_eq!(seen(&mut db), [uuid(1)]);

    // With nothing to stay within, neither a number nor an unread host is a reason to refuse.
    assert_eq!(narrow(&mut db, "nvidia", "'{7}'"), "{7}");
    host.set("faults/init", code(18));
    assert_eq!(narrow(&mut db, "nvidia", &format!("'{{{}}}'", uuid(7))), format!("{{{}}}", uuid(7)));
}

#[apply(case)]
fn fence_binds_while_the_host_cannot_be_read() {
    let host = Host::new(&gpus(2));
    let server = Server::on(&host);
    let (mut db, call) = (server.db(), set("nvidia", &format!("'{{{}}}'", uuid(1))));
    db.rows(&format!("SELECT gpu_config.fence('{}')", uuid(1)));
    host.set("faults/init", code(18));
    assert_has!(db.fails(&call, "55000"), "could not read this host's devices");
    db.fails(&set("nvidia", "'{1}'"), "55000");

    db.rows(&format!("SELECT gpu_config.unfence('{}')", uuid(1)));
    db.rows(&call);
    db.rows("SET gpu_config.excluded_devices = '1'");
    db.fails(&call, "55000");
}

#[apply(case)]
fn a_failed_probe_is_not_a_privilege_error() {
    let host = Host::new(&gpus(3));
    let server = Server::with_environment(&host, &[("CUDA_VISIBLE_DEVICES", "1,2")]);
    let (mut db, call) = (server.db(), set("nvidia", "'{1}'"));
    let bad_setting = db.fails(&format!("SET gpu_config.max_age = 'soon'; {call}"), "22023");
    assert_has!(bad_setting, "could not read this host's devices", "max_age", "HINT");
    host.set("faults/init", code(18));
    assert_has!(db.fails(&call, "55000"), "could not read this host's devices", "HINT");
    // Giving up every device needs no probe.
    assert_eq!(narrow(&mut db, "nvidia", "'{}'"), "{}");
    host.reset(&gpus(3));
    assert_eq!(narrow(&mut db, "nvidia", "'{1}'"), "{1}");
    host.set("faults/init", "hang");
    assert_has!(db.fails(&format!("SET gpu_config.timeout = '1s'; {call}"), "38000"), "did not answer");
}

#[apply(case)]
fn numbers_among_several_nvidia_models() {
    let host = Host::new(&gpus(3));
    host.set("gpus/0/name", "Tesla T4");
    let by_number = Server::with_environment(&host, &[("CUDA_VISIBLE_DEVICES", "0,1")]);
    let mut db = by_number.db();
    assert_eq!(narrow(&mut db, "nvidia", "'{1}'"), "{1}");
    db.fails(&set("nvidia", "'{2}'"), "42501");
    // Only CUDA knows whether this is one of its first two.
    db.fails(&set("nvidia", &format!("'{{{}}}'", uuid(0))), "42501");
    db.rows("SELECT gpu_config.place_segments('placed')");
    assert_eq!(db.rows("TABLE placed"), [""; 0]);
    assert_has!(db.warnings().join("\n"), "is skipped", "several models", "CUDA_DEVICE_ORDER=PCI_BUS_ID");

    let by_uuid = Server::with_environment(&host, &[("CUDA_VISIBLE_DEVICES", &uuid(0))]);
    let mut db = by_uuid.db();
    assert_eq!(narrow(&mut db, "nvidia", "'{0}'"), "{0}");
    assert_eq!(variable(&mut db, "CUDA_DEVICE_ORDER"), "PCI_BUS_ID");
    // HIP found none of its GPUs among the server's UUIDs, and must not take the number as its own.
    assert_eq!(db.one("SELECT gpu_config.visible_devices('amd')"), "{}");
    db.rows(&set("nvidia", "NULL"));
    assert_eq!(["CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES"].map(|name| variable(&mut db, name)), ["unset"; 2]);
}

#[apply(case)]
fn discard_all_restores_the_servers_values() {
    let server = Server::with_environment(&Host::new(&gpus(3)), &[("CUDA_VISIBLE_DEVICES", "1,2")]);
    let mut db = server.db();
    let names = ["CUDA_VISIBLE_DEVICES", "TPU_VISIBLE_CHIPS", "TPU_HOST_BOUNDS"];
    // The second round shows that it works for the connection's next client too.
    for _ in 0..2 {
        db.rows(&set("nvidia", "'{2}'"));
        db.rows(&set("tpu", "'{0}'"));
        for statement in ["RESET ALL", "DISCARD PLANS", "DISCARD TEMP", "BEGIN"] {
            db.rows(statement);
        }
        db.fails("DISCARD ALL", "25001");
        db.rows("ROLLBACK");
        db.fails("DROP TABLE missing", "42P01");
        assert_eq!(names.map(|name| variable(&mut db, name)), ["2", "0", "1,1,1"]);
        db.rows("DISCARD ALL");
        assert_eq!(names.map(|name| variable(&mut db, name)), ["1,2", "unset", "unset"]);
    }
}
