//! The pages in a real headless Chromium. Their pictures are left in `target/pages`.

use std::fs;
use std::process::Command;

use harness::five_hosts::FiveHosts;
use harness::host::{Host, gpus};
use harness::saved_report::with_hosts;
use harness::server::{Server, pg_config};
use harness::workspace::{new_folder, run, skip, target};
use serde_json::{Value, json};

use super::{break_hosts, card, from_saved, report};
use crate::history::sample_at;

/// Shows the page in a frame of each width, and writes what sticks out of it, and what it asks for.
const MEASURE: &str = r#"<body><script>
const faults = [];
let left = 2;
for (const width of [1280, 400]) {
    const frame = Object.assign(document.createElement('iframe'), { src: 'page.html', width, height: 800 });
    frame.onload = () => {
        const page = frame.contentDocument, right = page.documentElement.clientWidth;
        if (!page.querySelector('h1')) faults.push('no heading');
        for (const part of page.querySelectorAll('body *')) {
            const spills = !(part instanceof frame.contentWindow.SVGElement) && part.clientWidth && part.scrollWidth > part.clientWidth + 1;
            if (spills || part.getBoundingClientRect().right > right + 1) faults.push(`${width}: ${part.outerHTML.slice(0, 80)}`);
        }
        faults.push(...[...page.querySelectorAll('script, [src], [href]:not([href^="data:"])')].map(part => part.outerHTML));
        faults.push(...frame.contentWindow.performance.getEntriesByType('resource').map(request => request.name));
        if (--left == 0) document.body.textContent = `faults: [${faults.slice(0, 5)}]`;
    };
    document.body.append(frame);
}
</script>"#;

fn chromium(arguments: &[&str]) -> String {
    let Ok(program) = which::which("chromium") else { skip("there is no chromium") };
    let mut command = Command::new(program);
    // Root needs --no-sandbox. No name resolves, so the browser itself reaches for nothing either.
    command.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--hide-scrollbars",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    run(command.arg(format!("--user-data-dir={}", new_folder().display())).args(arguments))
}

#[track_caller]
fn assert_sound(name: &str, page: &str) {
    let folder = target().join("pages").join(name);
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("page.html"), page).unwrap();
    fs::write(folder.join("measure.html"), MEASURE).unwrap();
    let folder = folder.display();
    assert_has!(
        chromium(&["--allow-file-access-from-files", "--dump-dom", &format!("file://{folder}/measure.html")]),
        "faults: []"
    );
    chromium(&[
        &format!("--screenshot={folder}/page.png"),
        "--window-size=1280,3200",
        &format!("file://{folder}/page.html"),
    ]);
}

#[apply(case)]
fn one_gpu_none_and_one_card() {
    let host = Host::new(&gpus(1));
    let server = Server::on(host.set("gpus/0/name", "W".repeat(90)));
    assert_sound("one", &report(&server, &["--burn-in", "1s"]).with_status(0).page());
    host.reset(&gpus(0));
    assert_sound("none", &report(&server, &[]).with_status(1).page());
    assert_sound("card", &report(&card::host_with_a_bad_card().1, &["--device", "0321"]).page());
}

#[apply(case)]
fn healthy_broken_and_a_thousand_hosts() {
    let cluster = FiveHosts::through_a_shell(&pg_config());
    cluster.make_even();
    assert_sound("healthy", &report(cluster.coordinator(), &["--devices-per-host", "4"]).with_status(0).page());

    let mut db = cluster.db();
    db.rows("CREATE EXTENSION gpu_history");
    for step in 0..40 {
        let is_at_work = step % 16 < 11;
        cluster.hosts[0].set("gpus/0/processes", if is_at_work { json!([[4_000_001, 9000]]) } else { json!([]) });
        cluster.hosts[0].set("gpus/0/utilization", if is_at_work { 90 } else { 0 });
        cluster.hosts[3].set("gpus/0/corrected_errors", step * step * 10);
        sample_at(&mut db, &format!("now() - {} * interval '14 minutes'", 40 - step));
    }
    break_hosts(&cluster);
    db.rows("SELECT gpu_history.take_sample()");
    let broken = report(cluster.coordinator(), &["--devices-per-host", "4", "--model", "P100", "--burn-in", "1s"])
        .with_status(1);
    assert_sound("broken", &broken.page());
    fs::write(target().join("pages/broken/data.json"), broken.data()).unwrap();

    assert_sound("hundred", &from_saved(&with_hosts(&broken.data().parse().unwrap(), 100).to_string()).page());
    let large = with_hosts(&broken.data().parse::<Value>().unwrap(), 1000);
    let page = from_saved(&large.to_string()).with_status(1).page();
    assert!(page.len() < 10_000_000 && page.contains("GPU-994-7"), "{}", page.len());
    // Five hosts have findings. The coordinator was not read, so it is not among those with none.
    assert!(page.contains("on 1000 hosts") && page.contains("<b>995 hosts</b>") && page.contains("not probed"));
    assert_sound("thousand", &page);
}
