//! A slow card stays slow until it is fast.

use harness::host::{Host, columns};

use super::{BOOT_ID, after, host_with};

fn set_speed(host: &Host, index: usize, share: f64) {
    host.set(&format!("gpus/{index}/cuda/speed/compute_speed"), share);
}

#[apply(case)]
fn retest_alone_must_reach_the_limit_that_it_missed() {
    let host = host_with(4);
    set_speed(&host, 1, 0.62);
    assert_eq!(after(&host, &["--burn-in=1s"]), ["test_too_slow"]);
    assert_eq!(columns(&host.report(&[])["devices"], "status fitness")[1], "degraded|last");
    host.write(BOOT_ID, "second");
    assert_eq!(after(&host, &["--test=full"]), ["test_too_slow"]);
    assert_eq!(after(&host, &["--accepted-problems=test_failed"]), ["test_too_slow"]);

    set_speed(&host, 1, 0.79);
    let retest = host.report(&["--burn-in=1s", "--device=1"]);
    assert_has!(columns(&retest["tests"], "outcome detail")[4], "failed|", "must reach 7.2 TFLOPS");
    assert_eq!(columns(&retest["problems"], "check_id"), ["test_too_slow"]);
    set_speed(&host, 1, 0.81);
    assert_eq!(after(&host, &["--burn-in=1s", "--device=1"]), [""; 0]);
}

#[apply(case)]
fn passing_among_sound_cards_clears_it_too() {
    let host = host_with(3);
    set_speed(&host, 1, 0.62);
    assert_eq!(after(&host, &["--burn-in=1s"]), ["test_too_slow"]);
    // As after a new driver that is slower for all.
    (0..3).for_each(|index| set_speed(&host, index, 0.7));
    assert_eq!(after(&host, &["--burn-in=1s", "--device=0", "--device=1"]), ["test_too_slow"]);
    assert_eq!(after(&host, &["--burn-in=1s"]), [""; 0]);
}

#[apply(case)]
fn of_two_cards_one_below_three_fifths_fails() {
    for (share, problems) in [(0.61, &[][..]), (0.59, &["test_too_slow"])] {
        let host = host_with(2);
        set_speed(&host, 0, share);
        assert_eq!(after(&host, &["--burn-in=1s"]), problems);
    }
}
