import fc from 'fast-check';
import t from 'tap';
import { parseAction, parseNotifier } from '../../lib/config/actions.js';
import { splitArguments } from '../../lib/config/arguments.js';
import { loadConfig } from '../../lib/config/config.js';
import { parseDependency, parseReadyProbe, probeKey, splitDependencies } from '../../lib/config/dependencies.js';
import { OPTION_NAMES } from '../../lib/config/options.js';
import { BadValue, parseDuration, splitList } from '../../lib/values/basic.js';
import { parseSignal, signalName } from '../../lib/values/signals.js';
import { hideSecrets } from '../../lib/values/targets.js';
import { anyText, holds, madeOf } from '../support/generated-text.js';

const durations = madeOf('1', '0', '.', '5', 'ms', 's', 'm', 'h', 'µs', 'never', '-', ' ', 'e9', '9'.repeat(400));
const targets = madeOf(
  'db',
  ':',
  'ready',
  'tcp://',
  'http://',
  'file://',
  'k8s://',
  'exec:',
  'signal:',
  'sleep:',
  'grpc://',
  'redis://',
  'postgres://',
  'http://db/#',
  'header=',
  'status=',
  '&',
  '/',
  '[::1]',
  '80',
  '@',
  '%',
  '"',
  "'",
  '\\',
  '=',
  '$',
);

/** The value, or undefined for a clear refusal. Any other error fails the property. */
function attempt(read, ...args) {
  try {
    return read(...args);
  } catch (error) {
    if (error instanceof BadValue && /^\S.*\S$/.test(error.message)) return undefined;
    throw error;
  }
}

t.test('durations', async (t) => {
  const examples = {
    '250ms': 250,
    '1.5s': 1500,
    '1m30s': 90e3,
    '2h': 7200e3,
    '.5': 500,
    0: 0,
    30: 30e3,
    '1500us': 1.5,
    NEVER: 'never',
  };
  for (const [text, ms] of Object.entries(examples)) t.equal(parseDuration(text), ms, text);
  for (const text of ['', 's', '-1s', '1d', '1m30', '1 s', '1e3', '0x10', 'Infinity'])
    t.equal(attempt(parseDuration, text), undefined, text);
  holds(t, durations, (text) => {
    const value = attempt(parseDuration, text) ?? 'never';
    return value === 'never' || (Number.isFinite(value) && value >= 0);
  });
  holds(
    t,
    fc.nat(99),
    fc.nat(99),
    fc.nat(999),
    (h, m, ms) => parseDuration(`${h}h${m}m${ms}ms`) === h * 3600e3 + m * 60e3 + ms,
  );
});

t.test('signals', async (t) => {
  t.strictSame(['TERM', 'SIGTERM', 'term', '15', 'RTMIN+3', 'sigrtmax-1'].map(parseSignal), [15, 15, 15, 15, 37, 63]);
  for (const text of ['', '0', '65', 'SIG15', 'RTMAX-40', 'RTMIN+31'])
    t.equal(attempt(parseSignal, text), undefined, text);
  const all = Array.from({ length: 64 }, (_, index) => index + 1);
  t.strictSame(all.map(signalName).map(parseSignal), all, 'a name in a message can be typed as an option');
});

t.test('lists', async (t) => {
  const items = fc.array(fc.stringMatching(/^[a-z:/]+( [a-z]+)?$/));
  const separator = fc.constantFrom(',', '\n', ' , ', '\r\n', ',,', ',\n\t');
  holds(
    t,
    items,
    separator,
    (list, between) => JSON.stringify(splitList(between + list.join(between) + between)) === JSON.stringify(list),
  );
  holds(t, anyText, (text) => splitList(text).every((item) => /^[^,\n]+$/.test(item) && item === item.trim()));
});

t.test('dependencies, probes and actions', async (t) => {
  t.hasStrict(parseDependency('db', 'exited'), { kind: 'peer', name: 'db', condition: 'exited' });
  t.hasStrict(parseDependency('http:READY', 'exited'), { kind: 'peer', name: 'http', condition: 'ready' });
  t.hasStrict(parseDependency('TCP://[::1]:80', 'ready'), { kind: 'tcp', host: '::1', port: 80 });
  t.hasStrict(parseDependency('k8s://proxy', 'exited'), { kind: 'k8s', container: 'proxy', condition: 'exited' });
  t.strictSame(parseAction(`exec:db 'a b' "$c" d\\ e ''`).argv, ['db', 'a b', '$c', 'd e', '']);
  for (const text of ['tcp://db', 'tcp://db:0', 'tcp://db:65536', 'file://relative', 'http://', 'db:', 'a:ready:b']) {
    t.equal(attempt(parseDependency, text, 'ready'), undefined, text);
  }
  for (const read of [
    (text) => parseDependency(text, 'ready'),
    parseReadyProbe,
    parseAction,
    (text) => parseNotifier(text).action,
  ]) {
    holds(t, targets, (text) => attempt(read, text)?.label !== '');
  }
});

t.test('ports, commands and databases', async (t) => {
  const examples = {
    'db:5432': { kind: 'tcp', label: 'tcp://db:5432' },
    'redis:6379': { kind: 'tcp', host: 'redis' },
    '[::1]:80': { kind: 'tcp', host: '::1' },
    'exec:ready': { kind: 'peer', name: 'exec' },
    'exec:/bin/check db:5432': { kind: 'exec', argv: ['/bin/check', 'db:5432'] },
    'grpc://api:50051/': { label: 'grpc://api:50051', path: '' },
    'postgres://db': { port: 5432, user: '', path: '' },
    'postgresql://a%40b:c@db:6432/shop?sslmode=require&application_name=me@corp': {
      label: 'postgresql://db:6432',
      user: 'a@b',
      path: 'shop',
    },
    'MySQL://root:x@[::1]/shop': { label: 'mysql://[::1]:3306', host: '::1' },
    'redis://cache/0': { port: 6379, scheme: 'redis' },
    'rediss://me:p@ss%2F@cache': { label: 'rediss://cache:6379', scheme: 'rediss', user: 'me', password: 'p@ss/' },
  };
  for (const [text, probe] of Object.entries(examples)) t.hasStrict(parseDependency(text, 'ready'), probe, text);
  t.hasStrict(parseAction('sleep:1m30s'), { label: 'sleep:1m30s', ms: 90e3 });
  t.strictSame(splitDependencies('a, exec:ready,exec:cut -d, -f1,2\r\nhttp://b/#status=200,3xx&follow,404'), [
    'a',
    'exec:ready',
    'exec:cut -d, -f1,2',
    'http://b/#status=200,3xx&follow',
    '404',
  ]);
});

t.test('a secret tells two probes apart, and is in no label and no refusal', async (t) => {
  for (const form of [
    'redis://:%@db',
    'http://db/#header=Key:%',
    'http://db/#body=%',
    'http://db/?%',
    'exec:check %',
  ]) {
    const [one, other] = ['one', 'other'].map((secret) => parseReadyProbe(form.replace('%', secret)));
    t.strictSame([one.label === other.label, probeKey(one) === probeKey(other)], [true, false], form);
  }
  for (const text of [
    ...['/', '?', '#'].map((mark) => `redis://me:hunter${mark}sesame@db`),
    ...['x@sesame?z', '123?sesame', 'x@sesame?a=b', 'x@sesame/y?z'].map((password) => `mysql://me:${password}@db/shop`),
    'redis://me:hunter sesame@db:0',
    'redis://me:12/sesame@db',
    'mysql://me:hunter@tcp(db:3306)/shop',
    'http://db/#header=Key:hunter@sesame&status=ok',
    'http://db/#header=Key:hunter&sesame',
    'http://db/#header=Key hunter sesame',
    'http://db/#header=Key:hunter%0Asesame',
    'http:/db/#header=Key:hunter',
    ...['status=', 'status=299-200', 'body=', 'follow=no', 'header-file=Key:'].map((part) => `http://db/#${part}`),
    'https://db/#h2c',
  ]) {
    const { problems } = loadConfig({ ready: [text] }, {});
    t.equal(problems.length, 1, text);
    t.notMatch(problems[0].message, /hunter|sesame/);
  }
});

t.test('a probe whose scheme was forgotten is quoted without its secrets', async (t) => {
  const examples = {
    'app:s3@cret@db:5432': 'app:***@db:5432',
    'localhost:80/ready#header=Token:secret': 'localhost:80/ready#***',
    'localhost/ready?token=secret': 'localhost/ready?***',
    '/etc/app=me:secret@localhost/reload': '/etc/app=me:***@localhost/reload',
  };
  for (const [text, shown] of Object.entries(examples)) t.equal(hideSecrets(text), shown);
  for (const text of ['db:redy', 'envoy@localhost:99999', 'job#1', 'HUP=USR3']) t.equal(hideSecrets(text), text);
});

t.test('the command begins where the flags end, whatever it holds', async (t) => {
  const flags = fc.array(
    fc.constantFrom(['--name', 'a'], ['--ready=x y'], ['--nmae', 'b'], ['-g', '--name=c'], ['--name', '']),
  );
  const words = fc.array(fc.oneof(anyText, fc.constantFrom('--', '--name', '--help', '-h', '-')));
  holds(t, flags, words, fc.boolean(), (given, rest, hasDashes) => {
    const own = [...given.flat(), ...(hasDashes ? ['--'] : [])];
    const { commandIndex, asks } = splitArguments([...own, ...(hasDashes ? [] : ['program']), ...rest]);
    return commandIndex === own.length && asks === undefined;
  });
  t.strictSame(splitArguments(['--ready', '--name', 'a', '--name', '--', 'b']), {
    flags: { name: ['a'] },
    commandIndex: 5,
    problems: ['ready', 'name'].map(
      (name) => `--${name} needs a value: write one that starts with a dash as --${name}=VALUE`,
    ),
  });
  t.equal(splitArguments(['-host', 'db', 'true']).asks, undefined, '-host is not -h');
});

t.test('any command line gives a config, or problems of one line each', async (t) => {
  const flags = fc.constantFrom(...OPTION_NAMES.map((name) => `--${name}`), '--', '-x', '--name=a');
  holds(t, fc.array(fc.oneof({ weight: 2, arbitrary: flags }, targets, durations)), (args) => {
    const given = splitArguments(args);
    const problems = [...given.problems, ...loadConfig(given.flags, {}).problems.map(({ message }) => message)];
    return (
      given.commandIndex <= args.length &&
      problems.every((problem) => /^.*--[a-z].*$/s.test(problem) && !problem.includes('\n'))
    );
  });
});
