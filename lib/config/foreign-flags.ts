/** The flags of tini, dumb-init, wait-for-it, dockerize and wait4x, less their dashes, and what to do in their place. */
const EQUIVALENTS: [names: string[], advice: string][] = [
  [['g'], 'to signal the process group, use --signal-scope group'],
  [['s', 'strict'], 'leave it out, since orphans are always reaped and --on-birth-timeout is fail by default'],
  [['c', 'single-child'], 'leave it out, since only the child is signalled unless --signal-scope says otherwise'],
  [['r', 'rewrite'], 'to rewrite a signal, use --map-signal FROM=TO'],
  [['v', 'vv', 'vvv', 'verbose'], 'to log more, use --log-level debug'],
  [['q', 'quiet'], 'to log less, use --log-level error'],
  [['t', 'timeout'], 'to limit the wait, use --birth-timeout DURATION'],
  [['wait', 'host', 'port'], 'to wait before the start, use --birth-deps HOST:PORT or --birth-deps URL'],
  [['wait-http-header'], 'put the header in the probe, as in --birth-deps URL#header=NAME:VALUE'],
  [
    ['interval', 'wait-retry-interval'],
    'leave it out, since retries slow down by themselves until the --birth-timeout',
  ],
];

export function equivalentOf(flag: string): string | undefined {
  const name = flag.replace(/^--?/, '');
  return EQUIVALENTS.find(([names]) => names.includes(name))?.[1];
}
