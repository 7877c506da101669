import { hasVariable, literal } from './model.js';
import type { Image } from './images.js';
import { durationMs } from './readiness.js';
import type { Request } from './request.js';
import type { Service } from './service.js';

/** Docker's time from the stop signal to KILL. */
const DEFAULT_GRACE_MS = 10_000;
/** Where a variable decides how long the sidecars may take. */
const GUESSED_LINGER_MS = 60_000;

export function stopSignalOf(service: Service, image: Image | undefined): string | undefined {
  if (service.written.stop_signal === undefined) return image?.stopSignal && literal(image.stopSignal);
  return String(service.copy('stop_signal', (model) => model.stop_signal));
}

export function gracePeriodOf({ written }: Service): string {
  return written.stop_grace_period ?? seconds(DEFAULT_GRACE_MS);
}

/**
 * The longest that those whom a sidecar outlives can take to stop, one after another. Undefined if a variable has a
 * say, since no sum can be written with one.
 */
export function holdMs(sidecar: Service, { wrapped, sidecars }: Request): number | undefined {
  const later = sidecars.slice(sidecars.indexOf(sidecar) + 1);
  const served = wrapped.filter((service) => !sidecars.includes(service));
  if ([sidecar, ...later, ...served].some(({ written }) => hasVariable(written.stop_grace_period))) return undefined;
  return later.reduce((sum, service) => sum + graceMs(service), Math.max(...served.map(graceMs)));
}

/** The longest that the sidecars can take to go, once they are released. */
export function lingerOf(request: Request): string | undefined {
  const [first] = request.sidecars;
  if (!first) return undefined;
  const hold = holdMs(first, request);
  return seconds(hold === undefined ? GUESSED_LINGER_MS : hold + graceMs(first));
}

/** Docker's clock runs during the hold, and the child must still get all of its own time. */
export function gracePeriodWithHold(service: Service, hold: number): string | undefined {
  return hasVariable(service.written.stop_grace_period) ? undefined : seconds(hold + graceMs(service));
}

export function seconds(ms: number): string {
  return `${Math.ceil(ms / 1000)}s`;
}

function graceMs({ resolved }: Service): number {
  return durationMs(resolved.stop_grace_period) ?? DEFAULT_GRACE_MS;
}
