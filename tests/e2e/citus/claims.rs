use harness::host::uuid_on_host;
use nix::sys::signal::Signal;

use super::{start, three_hosts};

#[apply(case)]
fn each_node_keeps_its_own_book_and_the_coordinator_shows_all() {
    let hosts = three_hosts();
    let (mut cluster, mut db) = start(&hosts);
    let mut sessions = [0, 2].map(|number| cluster.workers[number].db());
    for session in &mut sessions {
        session.rows("SELECT gpu_config.claim_devices()");
    }
    let claims = "SELECT hostname, uuid, granted FROM gpu_config.claims ORDER BY 1";
    let expected = [0, 2].map(|number| format!("w{number}|{}|t", uuid_on_host(number, 0)));
    assert_eq!(db.rows(claims), expected);

    db.rows("SELECT gpu_config.place_segments('placed', 1)");
    let placed = db.rows("SELECT visible_devices FROM placed ORDER BY hostname");
    assert_eq!(placed, [uuid_on_host(0, 1), uuid_on_host(1, 0), uuid_on_host(2, 1)]);

    cluster.workers[2].stop(Signal::SIGQUIT);
    assert_eq!(db.rows(claims), expected[..1]);
    assert_has!(db.warnings().concat(), "host \"w2\": gpu-probe gave no report");
}
