//! What an isolator's pod does: it keeps its node cut off for as long as its one runner goes on asking.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout, timeout_at};

use super::wire::{Answer, Order, Terms, Wire};
use super::{IDLE_LIMIT, TERM};

const LAST_WORDS: Duration = Duration::from_secs(1);

/// A node's packet filter. Dropping it removes its rules, and so does the death of its process.
pub trait Firewall: Send {
    /// Sets the rules up, with nothing dropped yet.
    fn prepare(&mut self, terms: &Terms) -> Result<()>;

    /// Drops the node's traffic for this long from now, whatever becomes of this process.
    fn arm(&mut self, time: Duration) -> Result<()>;

    fn disarm(&mut self) -> Result<()>;

    /// How many of the dropped packets were on their way to pods.
    fn dropped(&mut self) -> Result<u64>;
}

/// Obeys a runner until it lets go, falls silent or is gone. An isolation that has ended never begins again.
pub async fn serve(
    mut firewall: impl Firewall,
    input: Box<dyn AsyncRead + Send + Unpin>,
    output: Box<dyn AsyncWrite + Send + Unpin>,
) -> Result<()> {
    let mut wire = Wire::new(input, output);
    let outcome = obey(&mut firewall, &mut wire).await;
    drop(firewall);
    if let Err(error) = &outcome {
        let _ = timeout(LAST_WORDS, wire.send(&Answer::Failed { why: format!("{error:#}") })).await;
    }
    outcome
}

async fn obey(firewall: &mut impl Firewall, wire: &mut Wire) -> Result<()> {
    let mut lapses = Instant::now() + IDLE_LIMIT;
    let Order::Prepare(terms) = next_order(wire, lapses).await? else { bail!("its first order was not to prepare") };
    firewall.prepare(&terms)?;
    let mut began = None;
    loop {
        timeout_at(lapses, wire.send(&Answer::Done { dropped: firewall.dropped()? })).await??;
        match next_order(wire, lapses).await? {
            Order::Renew => {
                let now = Instant::now();
                let term = terms.limit.saturating_sub(now - *began.get_or_insert(now)).min(TERM);
                // The kernel takes a timeout of zero for none.
                ensure!(term.as_millis() > 0, "it has reached its limit");
                firewall.arm(term)?;
                lapses = now + term;
            }
            Order::Release => {
                firewall.disarm()?;
                return timeout(LAST_WORDS, wire.send(&Answer::Done { dropped: firewall.dropped()? })).await?;
            }
            Order::Prepare(_) => bail!("a second runner has attached to it"),
        }
    }
}

async fn next_order(wire: &mut Wire, lapses: Instant) -> Result<Order> {
    // A process that was paused finds orders waiting that are long out of date.
    let order = timeout_at(lapses, wire.receive()).await.ok().filter(|_| Instant::now() < lapses);
    order.context("no order came in time")?
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use tokio::io::{duplex, split};
    use tokio::time::sleep;

    use super::*;

    /// Notes the seconds of each term.
    struct Terming(Arc<Mutex<Vec<u64>>>);

    impl Firewall for Terming {
        fn prepare(&mut self, _: &Terms) -> Result<()> {
            Ok(())
        }

        fn arm(&mut self, time: Duration) -> Result<()> {
            self.0.lock().push(time.as_secs());
            Ok(())
        }

        fn disarm(&mut self) -> Result<()> {
            Ok(())
        }

        fn dropped(&mut self) -> Result<u64> {
            Ok(0)
        }
    }

    /// The terms that come of renewals at these intervals, under a limit of 25 s.
    async fn terms(intervals: &[u64]) -> Vec<u64> {
        let ((input, output), (reader, writer)) = <[_; 2]>::from(duplex(4096)).map(split).into();
        let granted = Arc::default();
        let agent = tokio::spawn(serve(Terming(Arc::clone(&granted)), Box::new(input), Box::new(output)));
        let mut wire = Wire::new(Box::new(reader), Box::new(writer));
        let terms = Terms { address: None, kubelet_port: 10250, limit: Duration::from_secs(25) };
        wire.send(&Order::Prepare(terms)).await.unwrap();
        for interval in intervals {
            sleep(Duration::from_secs(*interval)).await;
            let _ = wire.send(&Order::Renew).await;
        }
        assert!(agent.await.unwrap().is_err());
        granted.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn no_renewal_reaches_past_the_limit_or_revives_a_lapsed_isolation() {
        assert_eq!(terms(&[60, 6, 6, 6, 6, 6, 6]).await, [10, 10, 10, 7, 1]);
        assert_eq!(terms(&[0, 2, 11, 2]).await, [10, 10]);
    }
}
