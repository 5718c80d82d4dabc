//! The tests `compute_speed`, `tensor_speed` and `memory_speed`. Their kernels take turns for the whole duration.
//!
//! Each kernel adds all that it computes to a few sums, which the CPU checks after every turn. So the device never
//! sees the answer, and neither a wrong result nor skipped work can pass.

mod arithmetic;
mod stream;
mod tensor;
mod workload;

use std::time::{Duration, Instant};

use workload::{SUMS, Workload};

use super::runtime::{Block, Kernels, NONSENSE_HINT, Runtime, WRONG_HINT};
use crate::device_test::job::TestJob;
use crate::device_test::result::{Pass, Test, TestError};

/// A turn grows until it is this long, and so stays under twice this. A display's watchdog allows about 2 s.
const TURN_SECONDS: f64 = 0.02;
/// Where each period ends, as a share of the duration. The first only warms the device up. The other two measure it,
/// and the better counts, so no device fails on one measurement.
const PERIODS: [f64; 3] = [0.5, 0.75, 1.0];

pub struct Speed {
    pub test: Test,
    pub result: Result<Pass, TestError>,
    pub peak: Option<f64>,
}

/// One test, while it is under way.
pub struct Load<'a> {
    test: Test,
    kernels: &'a dyn Kernels,
    workload: Box<dyn Workload>,
    sums: Block,
    /// Of work in one turn.
    amount: u32,
    /// Until then, its turns are too small to fill the device, and must not be measured.
    is_full_grown: bool,
    /// The work that was done in each period, and the seconds that it took.
    done: [(f64, f64); PERIODS.len()],
}

pub type Loads<'a> = Vec<(Test, Result<Load<'a>, TestError>)>;

/// Compiling takes a while, so it is done before the GPUs start together.
pub fn prepare<'a>(runtime: &'a dyn Runtime, job: &TestJob) -> Loads<'a> {
    let prepare_one = |test| {
        let kernels = runtime.kernels()?;
        kernels.load(test)?;
        let workload: Box<dyn Workload> = match test {
            Test::ComputeSpeed => Box::new(arithmetic::Arithmetic::new(runtime)?),
            Test::TensorSpeed => Box::new(tensor::Tensor::new(runtime)?),
            _ => Box::new(stream::Stream::new(runtime, job)?),
        };
        Ok(Load {
            test,
            kernels,
            workload,
            sums: runtime.allocate(SUMS as u64)?,
            amount: 1,
            is_full_grown: false,
            done: Default::default(),
        })
    };
    [Test::ComputeSpeed, Test::TensorSpeed, Test::MemorySpeed].map(|test| (test, prepare_one(test))).into()
}

/// `on_failure` hears of a load that fails at once, as the others may go on for hours.
pub fn run(
    runtime: &dyn Runtime,
    mut loads: Loads,
    duration: Duration,
    must_stop: &dyn Fn() -> bool,
    on_failure: &dyn Fn(Test, &TestError),
) -> Vec<Speed> {
    let began = Instant::now();
    for (period, share) in PERIODS.into_iter().enumerate() {
        step_each(runtime, &mut loads, |load| load.workload.renew(runtime));
        loop {
            if must_stop() {
                step_each(runtime, &mut loads, |_| Err(TestError::skipped("the load was stopped, as under_load says")));
            }
            step_each(runtime, &mut loads, |load| {
                load.take_turn(runtime, period).inspect_err(|error| on_failure(load.test, error))
            });
            let running: Vec<&Load> = loads.iter().filter_map(|(_, load)| load.as_ref().ok()).collect();
            let is_over = began.elapsed() >= duration.mul_f64(share) && running.iter().all(|load| load.is_full_grown);
            if is_over || running.is_empty() {
                break;
            }
        }
    }
    let unmeasured = |test, error| Speed { test, result: Err(error), peak: None };
    loads.into_iter().map(|(test, load)| load.map_or_else(|error| unmeasured(test, error), Load::speed)).collect()
}

/// A load whose step fails takes no more. One that spoils the context ends the others too.
fn step_each(runtime: &dyn Runtime, loads: &mut Loads, step: impl Fn(&mut Load) -> Result<(), TestError>) {
    for position in 0..loads.len() {
        let (test, load) = &mut loads[position];
        let Ok(Err(error)) = load.as_mut().map(&step) else { continue };
        *load = Err(error);
        if runtime.is_broken() {
            let ended = TestError::skipped(format!("the {test} test failed"));
            for (_, other) in loads.iter_mut().filter(|(_, other)| other.is_ok()) {
                *other = Err(ended.clone());
            }
        }
    }
}

impl Load<'_> {
    fn take_turn(&mut self, runtime: &dyn Runtime, period: usize) -> Result<(), TestError> {
        let turn = self.workload.next_turn(self.amount, self.sums);
        let mut sums = [0; SUMS];
        runtime.upload(self.sums.address, &sums)?;
        let seconds = self.kernels.time_launches(self.test, turn.blocks, &turn.launches)?;
        runtime.download(self.sums.address, &mut sums)?;
        if sums == [0; SUMS] {
            return Err(TestError::failed("the launch reported success, but the kernel did not run", NONSENSE_HINT));
        }
        if sums.into_iter().fold(0, u64::wrapping_add) != turn.right_total {
            return Err(TestError::wrong("under load, the device's results did not agree with the CPU's", WRONG_HINT));
        }
        if !seconds.is_normal() || seconds < 0.0 {
            return Err(TestError::failed(format!("the library says that a kernel took {seconds} s"), NONSENSE_HINT));
        }
        let (work, time) = &mut self.done[period];
        (*work, *time) = (*work + turn.work, *time + seconds);
        if seconds < TURN_SECONDS && self.amount < self.workload.most_amount() {
            self.amount = (self.amount * 2).min(self.workload.most_amount());
        } else {
            self.is_full_grown = true;
        }
        Ok(())
    }

    fn speed(self) -> Speed {
        let (unit, size) = if self.test == Test::MemorySpeed { ("GB/s", 1e9) } else { ("TFLOPS", 1e12) };
        let [_, first, second] = self.done.map(|(work, seconds)| work / seconds / size);
        let detail = format!("{first:.1} and then {second:.1} {unit}, with every result checked");
        let peak = self.kernels.peak(self.test).map(|peak| peak / size);
        Speed { test: self.test, result: Ok(Pass { value: first.max(second), unit, detail }), peak }
    }
}
