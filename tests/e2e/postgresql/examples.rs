use harness::five_hosts;
use harness::host::Host;
use harness::server::Server;

use super::server;
use crate::manual::{self, RECIPES, RECIPES_WITH_A_HOLDER, Site};

#[apply(case)]
fn every_example_gives_the_right_rows() {
    for page in manual::examples("PostgreSQL").into_iter().filter(|page| !page.is_empty()) {
        let (_host, server) = server(4);
        let mut db = server.db();
        if page[0].contains("CREATE EXTENSION") {
            db.rows("DROP EXTENSION gpu_config");
        }
        for sql in page {
            let rows = db.rows(&sql);
            manual::assert_right_rows(&mut db, &sql, &rows, 4);
        }
    }
}

#[apply(case)]
fn every_recipe() {
    for recipe in RECIPES.into_iter().chain(RECIPES_WITH_A_HOLDER) {
        let hosts = [Host::new(&five_hosts::scenario(0))];
        let server = Server::on(&hosts[0]);
        hosts[0].reload_on_configure(server.pid());
        recipe(&Site {
            hosts: &hosts,
            first_host: "localhost",
            connect: &|| server.db(),
            pid_query: "SELECT pg_backend_pid()",
        });
    }
}

#[apply(case)]
fn first_steps_from_their_text() {
    let (host, server) = server(4);
    let mut db = server.db();
    db.rows("DROP EXTENSION gpu_config");
    let page = manual::page("first-steps.md");
    db.rows(&manual::blocks(&page, "sql")[0]);
    let [_install, verdict] = &manual::blocks(&page, "sh")[..] else { panic!("two commands") };
    assert_eq!(manual::run_line(&server, &verdict.replace(" 1m ", " 1s ")).code, 0);

    let cron = manual::blocks(&page, "crontab").concat();
    let run_cron = || {
        let commands = cron.lines().map(|line| line.splitn(6, ' ').last().unwrap());
        commands
            .map(|command| manual::run_line(&server, command))
            .map(|run| run.stdout + &run.stderr)
            .collect::<String>()
    };
    assert_eq!((run_cron().as_str(), db.one("SELECT count(*) FROM gpu_history.cards").as_str()), ("", "4"));
    host.play(&harness::host::gpus(3));
    std::fs::remove_dir_all(host.root().join("sys/bus/pci/devices/0000:1d:00.0")).unwrap();
    assert_has!(run_cron(), "verification failed with 1 failure", "where it has had 4");
}
