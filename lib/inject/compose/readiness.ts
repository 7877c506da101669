// Reads a healthcheck, and words it as a probe for where a wrapper has to run it.
import { joinWords } from '../../config/words.js';
import type { Member } from './member.js';
import { hasVariable, literal } from './model.js';
import { durationMs } from './service.js';

/** Holds a shell check that cannot be quoted within the probe: one of several lines, or one with a variable. */
const SCRIPT_VARIABLE = 'HEALTHCHECK_SCRIPT';
/** Docker's. */
const DEFAULTS = { intervalMs: 30_000, retries: 3 };

export interface Healthcheck {
  /** The `--ready` that says the same, as the override says it. Undefined if only Docker can run the check. */
  probe: { text: string; environment?: Record<string, string> } | undefined;
  /** Docker waits so long before its first check. */
  intervalMs: number;
  /** How long after its start Docker gives up on a service whose check keeps failing. */
  allowanceMs: number;
  /**
   * The official database images first run a temporary server on the Unix socket alone, and a check through that socket
   * passes too early. The probe of a PostgreSQL goes over TCP.
   */
  temporaryServer: 'postgres' | 'mysql' | undefined;
}

/** Undefined if the service has none. */
export function readHealthcheck(member: Member, isSaved: boolean): Healthcheck | undefined {
  const { service, image } = member;
  const own = service.resolved.healthcheck ?? {};
  const inherited = image?.healthcheck;
  const hasOwnTest = Boolean(own.test?.length);
  const test = hasOwnTest ? [own.test ?? []].flat() : (inherited?.test.map(literal) ?? []);
  if (own.disable || test.length < 2 || test[0] === 'NONE') return undefined;

  const intervalMs = durationMs(own.interval) || (inherited?.intervalMs ?? DEFAULTS.intervalMs);
  const retries = Number(own.retries ?? 0) || (inherited?.retries ?? DEFAULTS.retries);
  const temporaryServer = temporaryServerOf(member, test.slice(1).join(' '));
  const mayBeRebuilt = isSaved && !hasOwnTest && service.resolved.build !== undefined;
  return {
    probe: mayBeRebuilt
      ? undefined
      : probeOf(member, test, temporaryServer === 'postgres' ? ['env', 'PGHOST=localhost'] : []),
    intervalMs,
    allowanceMs: (durationMs(own.start_period) || (inherited?.startPeriodMs ?? 0)) + retries * intervalMs,
    temporaryServer,
  };
}

function probeOf({ service, image }: Member, test: string[], prefix: string[]): Healthcheck['probe'] {
  const isVariable = hasVariable(service.written.healthcheck?.test);
  const written = (isVariable && service.copy('healthcheck', (model) => model.healthcheck?.test)) || test;
  const [form, ...words] = typeof written === 'string' ? ['CMD-SHELL', written] : written;
  const script = words.join(' ').trim();
  // A probe is one line, and the value of a variable may hold a quote.
  const canBeQuoted = !isVariable && !script.includes('\n');
  if (form !== 'CMD-SHELL') return canBeQuoted ? { text: `exec:${joinWords([...prefix, ...words])}` } : undefined;
  const shell = [...prefix, ...(image?.shell?.map(literal) ?? ['/bin/sh', '-c'])];
  if (canBeQuoted) return { text: `exec:${joinWords([...shell, script])}` };
  const text = `exec:${joinWords([...shell, `eval "$$${SCRIPT_VARIABLE}"`])}`;
  return { text, environment: { [SCRIPT_VARIABLE]: script } };
}

function temporaryServerOf({ service: { resolved }, image }: Member, check: string): Healthcheck['temporaryServer'] {
  const start = [resolved.entrypoint ?? image?.entrypoint ?? [], resolved.command ?? []].flat().join(' ');
  if (!start.includes('docker-entrypoint.sh')) return undefined;
  const usesTcp = /\s(-h|--host)|PGHOST|:\/\//.test(check) || start.includes('listen_addresses');
  if (/\b(pg_isready|psql)\b/.test(check) && !usesTcp) return 'postgres';
  return /\b(mysql|mariadb)-?(admin)?\s/.test(check) && !/127\.0\.0\.1|protocol[= ]tcp/i.test(check)
    ? 'mysql'
    : undefined;
}
