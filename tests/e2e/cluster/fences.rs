//! `fence` and `unfence`, on every engine.

use harness::db::literal;
use harness::five_hosts::FiveHosts;
use harness::host::uuid_on_host;

const PLACE: &str = "0000:1b:00.0";
const FENCED: &str = "SELECT hostname, pci_bus_id FROM gpu_config.devices WHERE NOT allowed ORDER BY 1, 2";

#[apply(case)]
fn one_call_fences_a_card_for_good_and_its_reason_is_text(cluster: &FiveHosts) {
    cluster.make_even();
    let (mut db, card) = (cluster.db(), uuid_on_host(3, 1));
    let reason = format!("it's $(reboot) `x` \"%s\" \\. \\u0000 \t\r\n-- é 😀 ]}}{}", "r".repeat(900));
    let said = db.one(&format!(
        "BEGIN; SELECT gpu_config.fence(' {} ', reason := {}); ROLLBACK",
        card.to_uppercase(),
        literal(&reason)
    ));
    assert_eq!(said, format!("host \"phoenix3\": fenced the nvidia card at {PLACE} ({card}); it is not in use"));
    db.rows("SELECT gpu_config.fence('0321', ' PHOENIX0 ')");
    assert_eq!(db.rows(FENCED), [format!("phoenix0|{PLACE}"), format!("phoenix3|{PLACE}")]);
    let row = "SELECT entry, extra ->> 'reason', extra ->> 'fenced_by', (extra ->> 'fenced_at')::timestamptz > now() - interval '1 hour'
               FROM gpu_config.fences WHERE hostname = 'phoenix3'";
    assert_eq!(db.one(row), format!("{card}={PLACE}|{reason}|dba|t"));

    assert_has!(db.one(&format!("SELECT gpu_config.unfence('{card}')")), "phoenix3", "lifted the fence");
    db.rows(&format!("SELECT gpu_config.unfence('{PLACE}')"));
    assert_eq!(db.rows(FENCED), [""; 0]);
}

#[apply(case)]
fn unknown_and_ambiguous_devices_are_named(cluster: &FiveHosts) {
    cluster.make_even();
    cluster.configure("gpu_config.excluded_devices = '1@phoenix0, 2@phoenix4'");
    let mut db = cluster.db();
    for suffix in ["", "_command"] {
        let mut refusal =
            |name: &str, arguments: &str| db.fails(&format!("SELECT gpu_config.{name}{suffix}({arguments})"), "22023");
        assert_has!(refusal("fence", &format!("'{PLACE}'")), PLACE, "ambiguous", "phoenix0, phoenix1");
        assert_has!(refusal("fence", &format!("'{PLACE}', 'phoenix9'")), "unknown host \"phoenix9\"");
        assert_has!(refusal("unfence", &format!("'{PLACE}', 'phoenix1'")), "is not fenced");
        assert_has!(refusal("fence", "NULL"), "unknown device NULL");
        for host in ["NULL", "'phoenix1'"] {
            assert_has!(
                refusal("fence", &format!("{}, {host}", literal("x'; $(reboot)"))),
                "unknown device \"x'; $(reboot)\""
            );
        }
    }
    assert_has!(
        db.fails(&format!("SELECT gpu_config.fence('{PLACE}', 'phoenix1', repeat('r', 1001))"), "22023"),
        "too long"
    );
    assert_has!(
        db.fails(&format!("SELECT gpu_config.unfence('{PLACE}', 'phoenix0')"), "55000"),
        "the value '2@phoenix4'"
    );
    assert_eq!(db.rows(FENCED).len(), 2);
}

#[apply(case)]
fn own_host_that_is_down_is_an_error_and_another_stops_nothing(cluster: &FiveHosts) {
    cluster.make_even();
    cluster.hosts[1].reset(&harness::host::gpus_of_host(1, 5));
    cluster.replace_probe(2, "exit 1");
    let mut db = cluster.db();
    for arguments in [format!("'{}'", uuid_on_host(2, 0)), format!("'{PLACE}', 'phoenix2'"), "'0000:1e:00.0'".into()] {
        assert_has!(db.fails(&format!("SELECT gpu_config.fence({arguments})"), "08006"), "phoenix2", "gpu-probe fence");
    }
    db.rows(&format!("SELECT gpu_config.fence('{}'), gpu_config.fence('{PLACE}', 'phoenix4')", uuid_on_host(0, 0)));
    db.rows(&format!("SELECT gpu_config.unfence('{}')", uuid_on_host(0, 0)));
    assert_eq!(db.rows(FENCED), [format!("phoenix4|{PLACE}")]);
}

#[apply(case)]
fn anyone_prepares_a_fence_and_only_a_grant_makes_it_on_real_nodes(cluster: &FiveHosts) {
    cluster.make_even();
    // A device chooses its own UUID.
    cluster.hosts[1].set("gpus/2/uuid", "GPU-'\"$(reboot)\\");
    for card in 1..4 {
        cluster.hosts[1].set(&format!("gpus/{card}/ecc_errors"), 1);
    }
    let mut db = cluster.db();
    db.rows("DROP ROLE IF EXISTS fay");
    db.rows("CREATE USER fay");
    let mut fay = cluster.db_as("fay", "postgres");
    let bad = "gpu_config.devices WHERE status <> 'ok'";
    let bad = if cluster.is_greenplum() { &format!("unnest(ARRAY(SELECT uuid FROM {bad})) AS uuid") } else { bad };
    let commands = fay.rows(&format!("SELECT gpu_config.fence_command(uuid) FROM {bad}"));
    for closed in ["fence", "unfence"] {
        fay.fails(&format!("SELECT gpu_config.{closed}('0321', 'phoenix0')"), "42501");
    }
    // A Citus worker's refusal comes as that of a host which cannot be reached.
    let refusal = if cluster.is_citus() { "08006" } else { "42501" };
    fay.fails("SELECT gpu_config._change_fence(false, '0321', 'phoenix0', NULL)", refusal);
    for command in commands {
        if cluster.is_greenplum() {
            assert_eq!(crate::manual::run_line(cluster.coordinator(), &command).stderr, "");
        } else {
            db.rows(&command);
        }
    }
    assert_eq!(db.rows(FENCED).len(), 3);

    db.rows("GRANT EXECUTE ON FUNCTION gpu_config.fence(text, text, text) TO fay");
    fay.rows("SELECT gpu_config.fence('0321', 'phoenix0', 'mine')");
    let author = "SELECT extra ->> 'reason', extra ->> 'fenced_by' FROM gpu_config.fences WHERE hostname = 'phoenix0'";
    assert_eq!([db.one(author), fay.one(author)], ["mine|fay", "mine|null"]);
    for inner in ["_fences_snapshot", "_authors_snapshot", "_probe_authors", "_ask_nodes('--authors')"] {
        assert!(
            !format!("{:?}", fay.try_rows(&format!("SELECT * FROM gpu_config.{inner}"))).contains("dba"),
            "{inner}"
        );
    }
    drop(fay);
    db.rows("DROP OWNED BY fay");
    db.rows("DROP ROLE fay");
}
