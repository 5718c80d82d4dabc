//! Carries out an order. Each but a burn-in is answered with a report that has a `reply`.

mod claim;
mod fence;

use std::time::Duration;

use crate::collect::Context;
use crate::device_test::launch::Progress;
use crate::device_test::remember;
use crate::model::clock;
use crate::model::problem::Failure;
use crate::model::report::{Reply, Report};
use crate::order::Order;
use crate::request::Request;

/// Forks, so it must be called before any thread is started.
pub fn obey(order: Order, context: &mut Context, show: &dyn Fn(Progress)) -> Result<Report, Failure> {
    let mut report = Report::empty(clock::now());
    // What is decided here must not rest on an old reading.
    context.settings.max_age = Duration::ZERO;
    let reply = match (order, context.folder.clone()) {
        (Order::Skip, _) => return Ok(report),
        (Order::BurnIn { milliseconds, devices }, _) => {
            let request = Request::ordered_burn_in(milliseconds, &devices).map_err(Failure::probe_failed)?;
            return context.answer(&request, show);
        }
        (_, None) => Ok(Reply::refused(
            "55000",
            "this probe has no folder for the host's record",
            "Run it as the server's user, or give --state-dir or --data-dir.",
        )),
        (Order::NoteSpeeds { milliseconds, speeds }, Some(folder)) => {
            remember::judged_speeds(&folder, Duration::from_millis(milliseconds), speeds).map(|()| Reply::done("noted"))
        }
        (Order::Fence { device, reason, author }, Some(folder)) => {
            fence::set(context, &folder, &device, reason, author)
        }
        (Order::Unfence { device }, Some(folder)) => fence::lift(context, &folder, &device),
        (Order::TakeTurn { claimant, may_wait, version }, Some(folder)) => {
            claim::take_turn(context, &folder, &claimant, may_wait, version, &mut report)
        }
        (Order::Grant { claimant, version, devices }, Some(folder)) => {
            claim::grant(context, &folder, &claimant, &version, devices)
        }
        (Order::LookForUse { claimant }, Some(folder)) => claim::look_for_use(context, &folder, &claimant),
        (Order::Release { claimant, keeps_grant }, Some(folder)) => claim::release(&folder, &claimant, keeps_grant),
    };
    report.reply = Some(reply.unwrap_or_else(|error| {
        let hint = "See that the folder of gpu_config.state_dir is there and has room, and look for record_unreadable \
                    in gpu_config.problems.";
        Reply::refused("58030", format!("could not use the host's record: {error}"), hint)
    }));
    Ok(report)
}
