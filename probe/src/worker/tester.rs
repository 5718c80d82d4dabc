//! Runs the tests of one device, or of one pair, in a worker that does nothing else.
//!
//! The tests know a device only as a `Runtime`. Another family needs a file that implements one, as `cuda`
//! does, and its place among the families that `device_test::choose` lets through.

mod affinity;
mod bandwidth;
mod cuda;
mod glances;
mod kernel;
mod load;
mod memory;
mod peer_copy;
mod runtime;
mod watch;

use std::time::{Duration, Instant};

pub use peer_copy::run as run_pair;
pub use runtime::Supervisor;
use runtime::{Runtime, usable_memory};
use watch::Watch;

use crate::device_test::job::TestJob;
use crate::device_test::result::{Pass, Test, TestError, TestEvent, TestResult};

/// A test, and why no later one can follow it.
struct Stop(Test, TestError);

struct Tester<'a> {
    job: &'a TestJob,
    supervisor: &'a dyn Supervisor,
}

/// Sends one row for each of the job's tests.
pub fn run(job: &TestJob, supervisor: &dyn Supervisor) {
    let tester = Tester { job, supervisor };
    affinity::prefer(&job.near_cpus);
    let began = Instant::now();
    match cuda::Context::open([job]) {
        Err(error) => tester.stop(Stop(Test::Context, error)),
        Ok([context]) => tester.test(&context, began.elapsed()),
    }
    supervisor.send(TestEvent::Done);
}

impl Tester<'_> {
    fn test(&self, runtime: &dyn Runtime, time_to_open: Duration) {
        let mut watch = self.job.thoroughness.load.map(|_| Watch::begin(self.job));
        let mut has_stopped = false;
        if let Err(stop) = self.run_until_stopped(runtime, time_to_open, watch.as_mut()) {
            self.stop(stop);
            has_stopped = true;
        }
        self.close(runtime);
        let Some(watch) = watch.filter(Watch::has_seen_load) else { return };
        // The copies between GPUs run meanwhile, and the errors of their links count too.
        if has_stopped || watch.was_too_hot() || self.supervisor.await_turn() {
            self.supervisor.send_row(watch.end());
        }
    }

    fn run_until_stopped(
        &self,
        runtime: &dyn Runtime,
        time_to_open: Duration,
        watch: Option<&mut Watch>,
    ) -> Result<(), Stop> {
        let conclude = |test: Test, result: Result<Pass, TestError>| self.conclude(runtime, test, result);
        let opened = Pass { value: time_to_open.as_millis() as f64, unit: "ms", detail: "a context was opened".into() };
        conclude(Test::Context, Ok(opened))?;

        // A job may have started since the host was read. Other errors here are for the tests that need the sizes.
        if let Err(error) = usable_memory(runtime, self.job)
            && error.is_busy()
        {
            return Err(Stop(Test::Kernel, error));
        }

        let computed = kernel::run(runtime);
        // Kernels write and check the patterns far faster than the CPU, but only sound ones can be believed.
        let sound_kernels = runtime.kernels().ok().filter(|_| computed.is_ok());
        conclude(Test::Kernel, computed)?;
        conclude(Test::Memory, memory::run(runtime, sound_kernels, self.job))?;
        if !self.supervisor.await_turn() {
            return Ok(());
        }
        conclude(Test::Bandwidth, bandwidth::run(runtime, self.job))?;

        let (Some(watch), Some(duration)) = (watch, self.job.thoroughness.load) else { return Ok(()) };
        watch.note_link();
        let loads = load::prepare(runtime, self.job);
        if self.supervisor.await_turn() {
            let on_failure = |test, error: &TestError| {
                self.supervisor.send_row(TestResult::not_passed(&self.job.device, test, error.clone()));
            };
            let speeds = watch.during(|is_too_hot| {
                load::run(runtime, loads, duration, &|| is_too_hot() || !self.supervisor.is_waiting(), &on_failure)
            });
            self.conclude_load(runtime, speeds)?;
        }
        Ok(())
    }

    fn conclude(&self, runtime: &dyn Runtime, test: Test, result: Result<Pass, TestError>) -> Result<(), Stop> {
        match result {
            // A device that turns out to be busy is left alone from then on.
            Err(error) if error.is_busy() || runtime.is_broken() => return Err(Stop(test, error)),
            result => self.supervisor.send_row(TestResult::of(&self.job.device, test, result)),
        }
        Ok(())
    }

    /// The loads ran together, so each has its own row whatever became of another.
    fn conclude_load(&self, runtime: &dyn Runtime, speeds: Vec<load::Speed>) -> Result<(), Stop> {
        // The attributes of a GPU that shares the host's memory are made up.
        let has_own_memory = runtime.memory().is_ok_and(|memory| !memory.is_the_hosts);
        for load::Speed { test, result, peak } in speeds {
            let peak = peak.filter(|_| has_own_memory);
            self.supervisor.send_row(TestResult { peak, ..TestResult::of(&self.job.device, test, result) });
        }
        if runtime.is_broken() {
            return Err(Stop(Test::UnderLoad, TestError::skipped("the context was lost")));
        }
        Ok(())
    }

    fn stop(&self, Stop(first, error): Stop) {
        let left: Vec<Test> = self.job.tests().iter().copied().filter(|&test| test >= first).collect();
        for row in TestResult::stopped_at(&self.job.device, &left, error) {
            self.supervisor.send_row(row);
        }
    }

    fn close(&self, runtime: &dyn Runtime) {
        // A spoiled context would only repeat the error that a test has reported.
        let was_broken = runtime.is_broken();
        if let Err(error) = runtime.close()
            && !was_broken
            && !error.is_busy()
        {
            self.supervisor.send_row(TestResult::not_passed(&self.job.device, Test::Context, error));
        }
    }
}
