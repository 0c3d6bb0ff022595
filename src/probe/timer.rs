//! Sleeps precisely. tokio's own timer rounds twice to whole milliseconds, so it wakes up to 2 ms late.

#[cfg(target_os = "linux")]
pub use linux::Timer;
#[cfg(not(target_os = "linux"))]
pub use portable::Timer;

#[cfg(target_os = "linux")]
mod linux {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::time::Duration;

    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    /// A timerfd.
    pub struct Timer(AsyncFd<OwnedFd>);

    impl Timer {
        #[allow(
            deprecated,
            reason = "it is unsound only if the descriptor is swapped or closed, and this one is owned"
        )]
        pub fn new() -> io::Result<Self> {
            let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
            AsyncFd::with_interest(timer, Interest::READABLE).map(Self)
        }

        pub async fn sleep(&self, span: Duration) {
            if self.try_sleep(span).await.is_err() {
                tokio::time::sleep(span).await;
            }
        }

        async fn try_sleep(&self, span: Duration) -> io::Result<()> {
            // Zero would disarm it. Setting it also clears the last expiry, so it is never read.
            let it_value = span.max(Duration::from_nanos(1)).try_into().map_err(io::Error::other)?;
            timerfd_settime(
                &self.0,
                TimerfdTimerFlags::empty(),
                &Itimerspec { it_interval: Default::default(), it_value },
            )?;
            self.0.readable().await?.clear_ready();
            Ok(())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    /// tokio's timer, where there is no timerfd.
    pub struct Timer;

    impl Timer {
        pub fn new() -> std::io::Result<Self> {
            Ok(Self)
        }

        pub async fn sleep(&self, span: std::time::Duration) {
            tokio::time::sleep(span).await;
        }
    }
}
