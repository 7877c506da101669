import { sendQuit } from '../actions/quit.js';
import type { ActionContext } from '../actions/run-action.js';
import type { Settings } from '../config/options.js';
import type { Layout } from '../graveyard/format/layout.js';
import { PeerWatch } from '../graveyard/read/peer-watch.js';
import type { Log } from '../log/logger.js';

interface Departure {
  settings: Settings;
  exitCode: number;
  layout: Layout;
  context: ActionContext;
  log: Log;
}

/**
 * Tells the presets' sidecars to quit, if the work is over. Call it with our own outcome already published: of two
 * keystones that finish together, at least one then sees the other's.
 */
export async function quitPresets(departure: Departure): Promise<void> {
  const { settings, context, log } = departure;
  const objection = await findObjection(departure);
  if (objection) log('info', `leaving ${settings.preset.map(({ name }) => name).join(', ')} running: ${objection}`);
  else await Promise.all(settings.preset.map((preset) => sendQuit(preset, context, log)));
}

async function findObjection({ settings, exitCode, layout, log }: Departure): Promise<string | undefined> {
  const { name, keystones, 'release-on': releaseOn } = settings;
  if (releaseOn === 'never') return '--release-on is never';
  const releases = (code: number | undefined): boolean => releaseOn === 'exit' || code === 0;
  const doesTheWork = keystones.length === 0 || keystones.includes(name ?? '');
  if (doesTheWork && !releases(exitCode)) return '--release-on is success, and this attempt failed';

  const others = new PeerWatch({ layout, log });
  others.follow(keystones.filter((keystone) => keystone !== name));
  await others.survey();
  const unfinished = [...others.trackers.values()].filter(
    ({ peer }) => !peer || (!peer.end && peer.exitCode === undefined) || !releases(peer.exitCode),
  );
  others.close();
  return unfinished.length > 0
    ? `${unfinished.map((tracker) => tracker.name).join(', ')} may still need it`
    : undefined;
}
