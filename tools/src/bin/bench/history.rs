//! A history that is filled to its default retention, at one sample a minute, with four users on each GPU.

use std::fs;

use harness::db::Db;
use harness::greenplum_cluster::{self, Greenplum};
use harness::host::{Host, gpus, gpus_of_host};
use harness::release;
use harness::server::{Server, pg_config};
use harness::timing::medians;
use harness::workspace::{Stage, repository};
use serde_json::json;

use crate::{show, show_ratio};

const TAKE: &str = "SELECT gpu_history.take_sample()";
const KEPT_DAYS: u32 = 400;
/// Autovacuum comes when a fifth of a table's rows are dead.
const DAYS_BETWEEN_AUTOVACUUMS: u32 = KEPT_DAYS / 5;

/// `record` takes a real sample of one reading, with unequal shares. `add_day` adds the rows that the rest of that day would leave.
const FILL: &str = "
    DO $do$
    DECLARE
        s record;
    BEGIN
        SELECT * INTO s FROM gpu_config._sample;
        s.holders := (
            SELECT json_agg(h) FROM (
                SELECT hostname, uuid, pci_bus_id, 'analyst' || n AS usename, 'warehouse'::text AS datname,
                       'training'::text AS application_name, 'postgres'::text AS os_user, false AS is_claim,
                       n * 999999937 + 1 AS memory_bytes
                FROM json_to_recordset(s.devices) AS d (hostname text, uuid text, pci_bus_id text), generate_series(1::int8, 4) n) h);
        EXECUTE format('CREATE FUNCTION record(taken timestamptz) RETURNS void LANGUAGE plpgsql AS %L', format(
            'BEGIN PERFORM gpu_history._record(taken, %L, %L, %L, %L, %L); END', s.host_keys, s.devices, s.holders, s.failures, s.passes));
    END $do$;
    CREATE FUNCTION add_day(began timestamptz, with_samples boolean) RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        hours timestamptz[] := ARRAY(SELECT began + n * interval '1 hour' FROM generate_series(1, 23) n);
    BEGIN
        PERFORM record(began);
        INSERT INTO gpu_history._card_hours
        SELECT hour, card_id, 3600, 1800, 1e9, 3600, 3000.123456, 600.123456, 912345.123456789
        FROM unnest(hours) hour, gpu_history._cards ORDER BY 1, 2;
        INSERT INTO gpu_history._user_hours
        SELECT hour, card_id, user_id, 1e9, 900.123456789012, 150.123456789012 FROM unnest(hours) hour, gpu_history._holders ORDER BY 1, 2, 3;
        IF with_samples THEN
            EXECUTE format($copy$
                INSERT INTO gpu_history._samples SELECT taken + n * interval '1 minute', %s
                FROM gpu_history._samples, generate_series(1, 1439) n WHERE taken = $1 ORDER BY 1, 2$copy$,
                (SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute
                 WHERE attrelid = 'gpu_history._samples'::regclass AND attnum > 1)) USING began;
        END IF;
    END $$";

fn megabytes(db: &mut Db, size: &str, names: &str) -> f64 {
    let relations = format!(
        "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE nspname = 'gpu_history' AND relkind = 'r' AND relname LIKE '{names}'"
    );
    db.rows(&relations).iter().map(|oid| db.one(&format!("SELECT {size}({oid}) / 1e6")).parse::<f64>().unwrap()).sum()
}

fn vacuum(db: &mut Db, names: &str) {
    for table in db
        .rows(&format!("SELECT tablename FROM pg_tables WHERE schemaname = 'gpu_history' AND tablename LIKE '{names}'"))
    {
        db.rows(&format!("VACUUM gpu_history.{table}"));
    }
}

/// Its largest size in each of two periods after the retention has passed. All of that time is too long for real samples,
/// so a first day of them shows what their dead rows add, and how much looser they leave the indexes of the hours.
fn fill(db: &mut Db, is_vacuumed_daily: bool) -> [f64; 2] {
    db.rows(FILL);
    let days = KEPT_DAYS + 2 * DAYS_BETWEEN_AUTOVACUUMS;
    let start = db.one(&format!("SELECT gpu_history._hour(now()) - {} * interval '24 hours'", days + 2));
    let at = |day: u32| format!("'{start}'::timestamptz + {day} * interval '24 hours'");
    let of_indexes = |db: &mut Db| megabytes(db, "pg_indexes_size", "%hours");
    let of_all = |db: &mut Db, names: &str| megabytes(db, "pg_total_relation_size", names);

    let indexes_when_empty = of_indexes(db);
    for minute in 0..1440 {
        db.rows(&format!("SELECT record({} + interval '{minute} minutes' + random() * interval '1 second')", at(0)));
    }
    let of_a_real_day = of_all(db, "%") - of_all(db, "%samples");
    let indexes_of_real_days = (of_indexes(db) - indexes_when_empty) * f64::from(KEPT_DAYS);

    let mut largest = [0.0_f64; 2];
    for day in 2..days + 2 {
        db.rows(&format!("SELECT add_day({}, {})", at(day), day > KEPT_DAYS - 10));
        if let Some(day) = day.checked_sub(KEPT_DAYS + 2) {
            let period = (day / DAYS_BETWEEN_AUTOVACUUMS) as usize;
            largest[period] = largest[period].max(of_all(db, "%") - of_indexes(db));
            if is_vacuumed_daily || (day + 1) % DAYS_BETWEEN_AUTOVACUUMS == 0 {
                vacuum(db, "%");
            } else if day % 2 == 0 {
                vacuum(db, "%samples");
            }
        }
    }
    db.rows("ANALYZE");
    largest.map(|size| size + of_a_real_day + indexes_of_real_days.max(of_indexes(db)))
}

fn show_space(engine: &str, [earlier, later]: [f64; 2]) {
    let figure = format!("{:.1} MB, and {:.1} MB 80 days later", earlier / 40.0, later / 40.0);
    show(
        &format!("history on {engine}, space for each GPU"),
        figure,
        "15 MB, and level",
        later <= 600.0 && later < 1.02 * earlier,
    );
}

/// A server with a history, and the sessions of four roles that each have a process on every GPU.
struct Site {
    host: Host,
    server: Server,
    db: Db,
    _users: Vec<Db>,
}

fn site(count: usize, start: impl FnOnce(&Host) -> Server) -> Site {
    let host = Host::new(&gpus(count));
    let server = start(&host);
    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_history CASCADE");
    let (mut users, mut processes) = (Vec::new(), Vec::new());
    for role in ["ann", "bob", "cy", "dee"] {
        db.rows(&format!("CREATE USER {role}"));
        let mut user = server.db_as(role, "postgres");
        let pid: u32 = user.one("SELECT pg_backend_pid()").parse().unwrap();
        host.show_process(pid);
        processes.push(json!([pid, 1000]));
        users.push(user);
    }
    for index in 0..count {
        host.set(&format!("gpus/{index}/processes"), processes.clone());
    }
    Site { host, server, db, _users: users }
}

fn start_last_release(host: &Host) -> Server {
    let stage = Stage::of(&pg_config());
    release::install(release::THIRD, &stage);
    let mut server = Server::prepare(&stage.bin, host);
    server.start();
    server
}

pub fn when_full() {
    let [mut full, mut few, mut empty] = [40, 4, 40].map(|count| site(count, Server::on));
    let mut old = site(40, start_last_release);
    show_space("PostgreSQL", fill(&mut full.db, false));
    fill(&mut few.db, false);

    let manual = fs::read_to_string(repository().join("docs/history.md")).unwrap();
    for section in manual.split("\n## ").skip(1) {
        let Some((_, code)) = section.split_once("```sql\n") else { continue };
        let (question, sql) = (section.lines().next().unwrap(), code.split("```").next().unwrap());
        let [on_full, on_few, on_empty] = medians(
            21,
            [&mut || drop(full.db.rows(sql)), &mut || drop(few.db.rows(sql)), &mut || drop(empty.db.rows(sql))],
        );
        show_ratio(&format!("\"{question}\", against an empty history"), [on_full, on_empty], 10.0);
        show_ratio(&format!("\"{question}\", 40 GPUs against 4"), [on_full, on_few], 12.0);
    }

    let [on_full, on_few, on_old] = medians(
        41,
        [&mut || drop(full.db.rows(TAKE)), &mut || drop(few.db.rows(TAKE)), &mut || drop(old.db.rows(TAKE))],
    );
    show_ratio("take_sample on 40 GPUs, against 0.3.0 with an empty history", [on_full, on_old], 1.0);
    show_ratio("take_sample, 40 GPUs against 4", [on_full, on_few], 12.0);

    full.host.set("faults/init", json!({ "sleep_ms": 1000 }));
    let mut reader = full.server.db();
    let times = medians(5, [&mut || drop(full.db.rows(TAKE)), &mut || drop(reader.rows("TABLE gpu_config.devices"))]);
    show_ratio("take_sample with a driver that starts in 1 s, against devices", times, 1.3);
}

pub fn space_on_greenplum() {
    let hosts = [0, 1, 2, 3, 4].map(|number| (format!("sdw{number}"), Host::new(&gpus_of_host(number, 8))));
    let seats = Vec::from_iter(hosts.iter().map(|(name, host)| (name.as_str(), host)));
    let cluster = Greenplum::start(&greenplum_cluster::staged(), &seats, &[]);
    let mut db = cluster.coordinator.db();
    db.rows("SET optimizer = off; CREATE EXTENSION gpu_config; CREATE EXTENSION gpu_history");
    show_space("Greenplum", fill(&mut db, true));
}
