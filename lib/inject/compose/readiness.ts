import { joinWords } from '../../config/words.js';
import { parseDuration } from '../../config/values.js';
import type { Image } from './images.js';
import { hasVariable, literal } from './model.js';
import type { Service, Warn } from './service.js';

/** Holds a check that cannot be quoted within the probe: one of several lines, or one whose variable may hold a quote. */
const SCRIPT_VARIABLE = 'HEALTHCHECK_SCRIPT';
/** Docker's. */
const DEFAULTS = { intervalMs: 30_000, retries: 3 };

export interface Readiness {
  probe: string;
  environment?: Record<string, string>;
}

/** The test in force, with its variables filled in: `CMD` or `CMD-SHELL`, and then its words. */
export function healthTest({ resolved }: Service, image: Image | undefined): string[] | undefined {
  const { test = [], disable } = resolved.healthcheck ?? {};
  const chosen = test.length > 0 ? [test].flat() : image?.healthcheck?.test.map(literal);
  return disable || !chosen || chosen.length < 2 || chosen[0] === 'NONE' ? undefined : chosen;
}

/** The `--ready` that says what the healthcheck says. */
export function deriveReady(service: Service, image: Image | undefined, warn: Warn): Readiness | undefined {
  const resolved = healthTest(service, image);
  if (!resolved) return undefined;
  const isVariable = hasVariable(service.written.healthcheck?.test);
  const written = (isVariable && service.copy('healthcheck', (model) => model.healthcheck?.test)) || resolved;
  const [form, ...words] = typeof written === 'string' ? ['CMD-SHELL', written] : written;
  const prefix = pastTemporaryServer(service, image, resolved.slice(1).join(' '), warn);

  if (form === 'CMD-SHELL') {
    const shell = [...prefix, ...(image?.shell?.map(literal) ?? ['/bin/sh', '-c'])];
    const script = words.join(' ').trim();
    if (!isVariable && !script.includes('\n')) return { probe: `exec:${joinWords([...shell, script])}` };
    const probe = `exec:${joinWords([...shell, `eval "$$${SCRIPT_VARIABLE}"`])}`;
    return { probe, environment: { [SCRIPT_VARIABLE]: script } };
  }
  const cannotBeQuoted = (word: string, place: number): boolean =>
    word.includes('\n') || (hasVariable(words[place - 1]) && word.includes("'"));
  if (form === 'CMD' && !resolved.some(cannotBeQuoted)) return { probe: `exec:${joinWords([...prefix, ...words])}` };
  warn(
    `the healthcheck of ${service.name} cannot be written as a probe, so it is ready once it starts: use CMD-SHELL, or set ready in its x-epitaph`,
  );
  return undefined;
}

/**
 * The official database images first run a temporary server on the Unix socket alone. Docker asks too seldom to meet
 * it often, but a wrapper would. The result goes before the check's words.
 */
function pastTemporaryServer(
  { name, resolved }: Service,
  image: Image | undefined,
  check: string,
  warn: Warn,
): string[] {
  const start = [resolved.entrypoint ?? image?.entrypoint ?? [], resolved.command ?? []].flat().join(' ');
  if (!start.includes('docker-entrypoint.sh')) return [];
  if (/\b(pg_isready|psql)\b/.test(check) && !start.includes('listen_addresses')) return ['env', 'PGHOST=localhost'];
  if (/\b(mysql|mariadb)-?(admin)?\s/.test(check) && !/127\.0\.0\.1|protocol[= ]tcp/i.test(check)) {
    warn(
      `the healthcheck of ${name} may pass on its image's temporary server: give it \`x-epitaph: {ready: mysql://localhost}\``,
    );
  }
  return [];
}

/** How long after its start Docker gives up on a service whose check keeps failing. */
export function readyAllowanceMs(service: Service, image: Image | undefined): number {
  if (!healthTest(service, image)) return 0;
  const [own = {}, inherited] = [service.resolved.healthcheck, image?.healthcheck];
  const interval = durationMs(own.interval) || (inherited?.intervalMs ?? DEFAULTS.intervalMs);
  const retries = Number(own.retries ?? 0) || (inherited?.retries ?? DEFAULTS.retries);
  return (durationMs(own.start_period) || (inherited?.startPeriodMs ?? 0)) + retries * interval;
}

/** Of a duration that compose has checked. */
export function durationMs(text: string | undefined): number | undefined {
  const duration = text === undefined || text.startsWith('-') ? 'never' : parseDuration(text);
  return duration === 'never' ? undefined : duration;
}
