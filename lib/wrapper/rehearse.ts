import { describePeer } from '../graveyard/format/peer.js';
import { formatTombstone } from '../graveyard/format/tombstone.js';
import { parseTombstone } from '../graveyard/read/read-tombstone.js';
import type { Event } from '../machine/events.js';
import { recordOfState } from '../machine/record.js';
import { standingOrders } from '../machine/standing-orders.js';
import type { State } from '../machine/state.js';
import { step } from '../machine/step.js';
import { followedPeers } from '../machine/subscriptions.js';

/**
 * V8 takes several times as long over code that it runs for the first time, and an exit happens only once, while peers
 * wait for it. A step changes nothing, so the child's end and the peers' are played through here, and thrown away.
 */
export function rehearseEnd(state: State): void {
  const play = (from: State, event: Event): State => step(from, event, { now: state.now, date: Date.now() }).state;
  const ended = play(state, { type: 'child-exited', code: 0, leftovers: false });
  const { tombstone = {} } = parseTombstone(formatTombstone({ Instance: 'rehearsal', ...recordOfState(ended) }));
  const ends = followedPeers(state).map((name): Event => ({
    type: 'peer',
    peer: describePeer(name, tombstone, false),
  }));
  standingOrders(ends.reduce(play, state));
}
