//! The pipeline: read the host, judge the reading, note what is new in the host's record, and write the report.

use crate::assess::judged_host::JudgedHost;
use crate::assess::{self, Caller, cards_had};
use crate::checks::accepted::Accepted;
use crate::checks::rules::xid;
use crate::device_test::launch::Progress;
use crate::model::problem::Failure;
use crate::model::remembered::{Remembered, file_of_uuid};
use crate::model::report::Report;
use crate::os::lives::Lineage;
use crate::reading::Reading;
use crate::request::Request;
use crate::settings::{Flags, Settings};
use crate::state::folder::Folder;
use crate::state::{cards, counters, locate};
use crate::supervise::Pending;
use crate::{device_test, read, supervise, visibility};

/// What one run of the probe works with. Its methods fork, so they must be called before any thread is started.
pub struct Context {
    pub settings: Settings,
    /// Of the host's record.
    pub folder: Option<Folder>,
    accepted: Accepted,
}

impl Context {
    pub fn open(flags: &Flags) -> Result<Context, Failure> {
        let mut settings = Settings::resolve(flags)?;
        let accepted = Accepted::resolve(&settings.accepted_problems)?;
        let folder = locate::folder(&settings)?;
        if let Some(folder) = &folder {
            settings.use_state_dir(&folder.path);
        }
        Ok(Context { settings, folder, accepted })
    }

    pub fn answer(&mut self, request: &Request, show: &dyn Fn(Progress)) -> Result<Report, Failure> {
        let is_test = matches!(request, Request::Test { .. });
        let lineage = Lineage::of_this_process(self.settings.data_dir.as_deref().filter(|_| is_test));
        let (mut reading, supervisors) = self.read(request);
        let judged = self.judge(&reading, request);
        let mut report = self.report(&judged, request);
        // Only now, so that the drivers shut down while the report is made.
        supervise::await_exits(supervisors);

        if request.has_metrics() {
            let read_at = reading.families.iter().map(|family| family.scan.ended).min().unwrap_or_default();
            counters::fill_in(&mut report.metrics, read_at, self.folder.as_ref());
        }
        if let Request::Test { thoroughness, devices } = request {
            // A load must not outlive the server's process that waits for it. The supervisor ends it once we have gone.
            let watch = |progress| if lineage.is_broken() { std::process::exit(1) } else { show(progress) };
            let tests =
                device_test::run_on(&judged, *thoroughness, devices, &self.settings, self.folder.as_ref(), &watch)?;
            // The test may have cleared a card, or condemned one.
            reading.remembered = self.recall();
            report = Report { tests, ..self.report(&self.judge(&reading, request), request) };
        }
        Ok(report)
    }

    fn recall(&mut self) -> Remembered {
        let remembered = self.folder.as_ref().map(cards::read).unwrap_or_default();
        self.settings.fences.take_from(&remembered);
        remembered
    }

    /// Also gives the supervisors, which may still be shutting their drivers down.
    fn read(&mut self, request: &Request) -> (Reading, Vec<Pending>) {
        let remembered = self.recall();
        read::host(request, &self.settings, self.folder.as_ref(), remembered)
    }

    pub fn read_and_close(&mut self, request: &Request) -> Reading {
        let (reading, supervisors) = self.read(request);
        supervise::await_exits(supervisors);
        reading
    }

    fn caller<'a>(&'a self, request: &'a Request) -> Caller<'a> {
        Caller {
            request,
            settings: &self.settings,
            accepted: &self.accepted,
            environment: &visibility::own_environment,
        }
    }

    pub fn judge<'a>(&self, reading: &'a Reading, request: &Request) -> JudgedHost<'a> {
        let host = assess::judge(reading, &self.caller(request));
        if let Some(folder) = &self.folder {
            note_what_is_new(folder, &host, &self.caller(request));
        }
        host
    }

    pub fn report(&self, host: &JudgedHost, request: &Request) -> Report {
        assess::report(host, &self.caller(request))
    }
}

/// This answer does not depend on these writes, and the next reading tries again.
fn note_what_is_new(folder: &Folder, host: &JudgedHost, caller: &Caller) {
    if let Some(had) = cards_had::updated(host, caller) {
        let _ = cards::write_had(folder, had);
    }
    let Reading { kernel_log, remembered, .. } = host.reading;
    for device in host.devices().map(|device| &device.record.device) {
        let Some(uuid) = &device.uuid else { continue };
        for (code, error) in xid::resets_in_log(kernel_log, device, remembered) {
            if remembered.xids(device).is_some_and(|xids| xids.codes.contains_key(&code)) {
                continue;
            }
            let _ = cards::change(folder, &file_of_uuid(uuid), |card| {
                // A test may have cleared it since this reading began.
                let xids = card.xids_mut(&folder.boot_id);
                if Some(error.since_boot) > xids.cleared_until {
                    xids.codes.insert(code, humantime::format_rfc3339_seconds(error.at).to_string());
                }
            });
        }
    }
}
