//! `claim_limit`, and refusals that name their cause.

use std::thread;

use harness::db::Db;
use harness::host::{code, uuid};
use harness::server::Server;
use harness::workspace::eventually;
use serde_json::json;

use super::{call, claim, count, server};

pub fn add_role(server: &Server, role: &str, limit: &str) {
    server.db().rows(&format!(
        "CREATE USER {role}; ALTER ROLE {role} SET gpu_config.claim_limit = '{limit}';
         GRANT EXECUTE ON FUNCTION gpu_config.claim_devices, gpu_config.release_devices TO {role}"
    ));
}

#[apply(case)]
fn role_holds_no_more_than_its_limit_and_cannot_change_it() {
    let (_host, server) = server(4);
    add_role(&server, "ann", " 1.5 ");
    let connect = || server.db_as("ann", "postgres");
    let (mut first, mut second, mut third) = (connect(), connect(), connect());
    first.rows("SET gpu_config.claim_limit = 9");
    assert_has!(first.fails(&call("2, wait := '1 day'"), "53400"), "claim_limit is 1.5");
    first.fails("SET gpu_config.claim_limit = 9", "42501");
    connect().fails("ALTER ROLE ann RESET gpu_config.claim_limit", "42501");
    let mut with_option =
        Db::try_connect(server.folder(), server.port, "ann", "postgres", "-c gpu_config.claim_limit=9").unwrap();
    with_option.fails(&call("2"), "22023");

    claim(&mut first, "");
    assert_has!(second.fails(&call("1, 8.1"), "53400"), "already hold 1");
    claim(&mut second, "2, 4");
    third.fails(&call("1, 0.1"), "53400");
    claim(&mut server.db(), "");

    add_role(&server, "bob", "many");
    assert_has!(server.db_as("bob", "postgres").fails(&call(""), "22023"), "claim_limit", "\"many\"");
}

#[apply(case)]
fn waiter_at_its_limit_holds_nobody_back_and_keeps_its_place() {
    let (_host, server) = server(2);
    add_role(&server, "ann", "1");
    let (mut holder, mut other, mut db) = (server.db_as("ann", "postgres"), server.db(), server.db());
    claim(&mut holder, "");
    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            let mut waiter = server.db_as("ann", "postgres");
            assert_eq!(claim(&mut waiter, "wait := '1 minute'"), uuid(0));
            waiter
        });
        eventually("it waits", || count(&mut db, "NOT granted") == 1);
        assert_eq!(claim(&mut other, ""), uuid(1));
        holder.rows("SELECT gpu_config.release_devices()");
        db.fails(&call(""), "53000");
        waiter.join().unwrap();
    });
}

#[apply(case)]
fn refusal_names_its_cause_and_only_views_that_the_role_may_read() {
    let (host, server) = server(1);
    add_role(&server, "ann", "");
    let (mut ann, mut db) = (server.db_as("ann", "postgres"), server.db());
    host.set("gpus/0/processes", json!([[4_000_001, 1]]));
    let refusal = ann.fails(&call(""), "53000").to_string();
    assert!(refusal.contains("1 in use by a process with no claim") && !refusal.contains("gpu_config."), "{refusal}");
    assert_has!(db.fails(&call(""), "53000"), "gpu_config.holders");

    host.set("gpus/0/processes", json!([])).set("gpus/0/faults/memory", code(3));
    assert_has!(ann.fails(&call("1, 1"), "53000"), "size of the memory is unknown", "claim whole devices");
    claim(&mut ann, "");
}
