import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { execa } from 'execa';
import { ask, reviewOf } from '../../test/support/webhook/client.js';
import { median, percentile, rounded } from './samples.js';
import { atMost, type Results, type Settings } from './section.js';
import { Stage, type Subject } from './stage.js';
import { epitaph } from './subjects.js';
import { usageOf } from './usage.js';
import { samplePod } from './webhook-pod.js';

const PER_SECOND = 500;
/** They add up to 100,000. */
const COUNTS = { cold: 2500, warm: 7500, stretches: [18_000, 18_000, 18_000, 18_000, 18_000] };
const PODS_PER_JOB = 10;
const AT_ONCE = 8;
/** As many idle connections as the API server keeps. */
const CONNECTIONS = 25;
const MEMORY_EVERY = 250;

type Admit = () => Promise<void>;

export function webhook({ scaled }: Settings): Promise<Results> {
  return Stage.with(async (stage) => {
    const { subject, port } = await serve(stage);
    const agent = new Agent({ keepAlive: true, maxSockets: CONNECTIONS, rejectUnauthorized: false });
    let count = 0;
    const admit: Admit = async () => {
      const review = reviewOf(samplePod(Math.floor(count++ / PODS_PER_JOB)));
      const { text } = await ask(agent, port, '/mutate?timeout=10s', JSON.stringify(review));
      if (!text.includes('JSONPatch')) throw new Error(`a pod was not injected: ${text}`);
    };
    try {
      const cold = await atSteadyRate(admit, scaled(COUNTS.cold));
      const warm = await atSteadyRate(admit, scaled(COUNTS.warm));
      const stretches = [];
      for (const size of COUNTS.stretches) stretches.push({ ...(await flatOut(admit, scaled(size), subject)), count });
      const peaks = stretches.map(({ peakMiB }) => peakMiB);
      return {
        tables: [
          {
            title: `${PER_SECOND} admissions a second`,
            headings: ['', 'Median (ms)', 'p99 (ms)', 'Longest (ms)', 'Samples'],
            rows: Object.entries({ 'just started': cold, afterwards: warm }).map(([when, samples]) => [
              when,
              ...[median(samples), percentile(samples, 99), percentile(samples, 100)].map(rounded),
              `${samples.length}`,
            ]),
          },
          {
            title: 'Then as fast as it answers',
            headings: ['Admissions so far', 'A second', 'Processor time for one (ms)', 'Most private memory (MiB)'],
            rows: stretches.map(({ count, perSecond, cpuMs, peakMiB }) => [
              `${count}`,
              ...[perSecond, cpuMs, peakMiB].map(rounded),
            ]),
          },
        ],
        targets: [
          atMost(`p99 at ${PER_SECOND} admissions a second, on one core`, percentile(warm, 99), 20, 'ms'),
          atMost(
            'Memory after 100,000 admissions, to that after 28,000',
            (peaks.at(-1) ?? NaN) / (peaks[0] ?? NaN),
            1.1,
          ),
        ],
      };
    } finally {
      agent.destroy();
      subject.process.kill('SIGINT');
    }
  });
}

/** All of its threads share one core. */
async function serve(stage: Stage): Promise<{ subject: Subject; port: number }> {
  const [cert, key] = [join(stage.directory, 'tls.crt'), join(stage.directory, 'tls.key')];
  await execa`openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -out ${cert} -keyout ${key}`;
  const core = /Cpus_allowed_list:.*?(\d+)$/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '0';
  const flags = ['--image=epitaph', '--listen=127.0.0.1:0', `--tls-cert=${cert}`, `--tls-key=${key}`];
  const subject = stage.spawn(['taskset', '--cpu-list', core, epitaph, 'webhook', ...flags]);
  let log = '';
  for await (const bytes of subject.process.stderr.iterator({ destroyOnReturn: false })) {
    const port = /listening on .*:(\d+)\n/.exec((log += String(bytes)))?.[1];
    if (!port) continue;
    subject.process.stderr.on('data', () => undefined).resume();
    return { subject, port: Number(port) };
  }
  throw new Error(`the webhook did not start: ${log}`);
}

/** Each is timed from when it was due, so a stall counts against every request that it held up. */
async function atSteadyRate(admit: Admit, count: number): Promise<number[]> {
  const start = performance.now();
  const times: Promise<number>[] = [];
  for (let n = 0; n < count; n++) {
    const due = start + (n * 1000) / PER_SECOND;
    while (performance.now() < due) await pause(due - performance.now());
    const time = admit().then(() => performance.now() - due);
    time.catch(() => undefined);
    times.push(time);
  }
  return Promise.all(times);
}

async function flatOut(
  admit: Admit,
  count: number,
  subject: Subject,
): Promise<{ perSecond: number; cpuMs: number; peakMiB: number }> {
  const [start, before] = [performance.now(), usageOf(subject)];
  let [left, peakMiB] = [count, 0];
  const work = async (): Promise<void> => {
    while (left-- > 0) {
      if (left % MEMORY_EVERY === 0) peakMiB = Math.max(peakMiB, usageOf(subject).privateMiB);
      await admit();
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  const perSecond = (count * 1000) / (performance.now() - start);
  return { perSecond, cpuMs: (usageOf(subject).cpuMs - before.cpuMs) / count, peakMiB };
}
