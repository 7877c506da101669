import t from 'tap';
import { parse } from 'yaml';
import { parseReadyProbe } from '../../lib/config/dependencies.js';
import { decodeSource } from '../../lib/documents/source.js';
import { formatOverride } from '../../lib/inject/compose/inject.js';
import { isComposeFile } from '../../lib/inject/compose/recognise.js';
import { image, needs, plan, WRAP } from '../fixtures/compose-plans.js';

const STARTED = { condition: 'service_started' };
const SETUP = { 'epitaph-setup': { condition: 'service_completed_successfully' } };
const NO_ROLES = { keystones: [], sidecars: [] };

t.test('a compose file is told from a manifest', async (t) => {
  for (const [text, expected] of [
    ['services:\n  a: {ports: !reset []}', true],
    ['{"name": "x", "services": {}}', true],
    ['include: [a.yaml]', true],
    ['services: {}\nconfigs:\n  a:\n    content: |\n      kind: Pod', true],
    ['services: {}\nkind: Stack', false],
    ['{"spec": {"services": []}, "kind": "Route"}', false],
    ['- services: {}', false],
    ['', false],
  ]) {
    t.equal(isComposeFile(decodeSource('file', Buffer.from(text))), expected, text);
  }
});

t.test('the command is the one that Docker would have run', async (t) => {
  const images = { db: image({ entrypoint: ['enter'], cmd: ['sh', '-c', 'echo $HOME'] }) };
  const cmd = ['sh', '-c', 'echo $$HOME'];
  for (const [db, entrypoint, command] of [
    [{}, ['enter'], cmd],
    [{ command: ['other'] }, ['enter'], undefined],
    [{ command: [] }, ['enter'], cmd],
    [{ entrypoint: ['mine'] }, ['mine'], undefined],
    [{ entrypoint: [] }, [], cmd],
    [{ entrypoint: [''], command: ['other'] }, [], undefined],
  ]) {
    const planned = plan({ db }, { images }).db;
    t.same([planned.entrypoint, planned.command], [[...WRAP, ...entrypoint], command], JSON.stringify(db));
  }
  t.notOk(plan({}, { images: { db: image({ entrypoint: ['/epitaph', '--'] }) } }).db.entrypoint, 'not wrapped twice');
  const given = plan(
    {},
    { images: { db: 'it is not built yet' }, flags: { commands: new Map([['db', ['a', '$b']]]) } },
  );
  t.same(given.db.entrypoint, [...WRAP, 'a', '$$b']);
  t.match(given.warnings, [/db goes without its image's STOPSIGNAL and HEALTHCHECK, since it is not built yet/]);
});

t.test('the healthcheck becomes --ready', async (t) => {
  const argv = (healthcheck, config) => {
    const probe = plan({ db: { healthcheck } }, { images: { db: image(config) } }).db.environment.EPITAPH_READY;
    return probe && parseReadyProbe(probe.replaceAll('$$', '$')).argv;
  };
  const inherited = { healthcheck: { test: ['CMD-SHELL', 'ping $HOST'] } };
  t.same(argv({ test: ['CMD', 'check', "it's, here", ''] }), ['check', "it's, here", '']);
  t.same(argv({ test: ['CMD-SHELL', 'a "$$B" || exit 1'] }), ['/bin/sh', '-c', 'a "$B" || exit 1']);
  t.same(argv({ interval: '1s' }, inherited), ['/bin/sh', '-c', 'ping $HOST']);
  t.same(argv(undefined, { ...inherited, shell: ['bash', '-ec'] }), ['bash', '-ec', 'ping $HOST']);
  t.equal(argv({ disable: true }, inherited), undefined);
  t.equal(argv({ test: ['NONE'] }, inherited), undefined);
  const official = { entrypoint: ['docker-entrypoint.sh'] };
  t.same(argv({ test: ['CMD', 'pg_isready'] }, official), ['env', 'PGHOST=localhost', 'pg_isready']);
  t.same(argv({ test: ['CMD', 'pg_isready'] }), ['pg_isready']);

  const mysql = plan(
    { db: { healthcheck: { test: ['CMD', 'mysqladmin', 'ping'] } } },
    { images: { db: image(official) } },
  );
  t.match(mysql.warnings, [/temporary server/]);
  const lines = plan({ db: { healthcheck: { test: ['CMD-SHELL', 'a\nb\n'] } } });
  t.match(lines.db.environment, { EPITAPH_READY: 'eval "$$HEALTHCHECK_SCRIPT"', HEALTHCHECK_SCRIPT: 'a\nb' });
  const slow = plan({ db: { healthcheck: { test: ['CMD', 'a'], start_period: '1m0s', interval: '5s', retries: 4 } } });
  t.equal(slow.tests.environment.EPITAPH_BIRTH_TIMEOUT, '80s', 'the wait lasts as long as Docker would wait');
});

t.test('a job loses its helpers, and a stack keeps them', async (t) => {
  const db = { restart: 'unless-stopped' };
  const job = plan({ db, worker: { deploy: { restart_policy: { condition: 'any' } } } });
  t.notOk(job.db.environment.EPITAPH_RELEASE_ON);
  t.match(job.db, {
    restart: 'on-failure',
    environment: { EPITAPH_PLATFORM_RESTART: 'on-failure', EPITAPH_RESTART: 'always' },
  });
  t.same(job.worker.deploy, { restart_policy: { condition: 'on-failure' } });
  t.equal(job.tests.environment.EPITAPH_PLATFORM_RESTART, 'no');
  const vital = plan({ db, tests: { 'x-epitaph': { 'vital-deps': 'db' } } });
  t.notOk(vital.db.environment.EPITAPH_RESTART, 'no restart hides the end of a vital dependency');

  for (const stack of [
    plan({ db, tests: { restart: 'always' } }),
    plan({ db }, { flags: { 'release-on': ['never'] } }),
  ]) {
    t.match(stack.db.environment, {
      EPITAPH_RELEASE_ON: 'never',
      EPITAPH_PLATFORM_RESTART: 'always',
      EPITAPH_ON_TERM: 'forward',
    });
    t.same([stack.db.restart, stack.db.stop_grace_period, stack.warnings], [undefined, undefined, []]);
  }
  t.equal(plan({ tests: { restart: 'on-failure' } }).tests.environment.EPITAPH_PLATFORM_RESTART, '1-255');
  t.match(plan({ tests: { restart: 'on-failure:3' } }).warnings, [/retries of tests/]);
  t.match(plan({ tests: { ports: [{}] } }).warnings, [/taken for a job.*--release-on never/]);
});

t.test("a hold comes on top of the sidecar's own time to stop", async (t) => {
  const services = {
    tests: { stop_grace_period: '1m0s' },
    db: { stop_grace_period: '20s' },
    logs: { stop_signal: 'HUP' },
  };
  const images = { db: image({ stopSignal: 'SIGINT' }), logs: image({ stopSignal: 'SIGINT' }) };
  const { db, logs, tests } = plan(services, { images, flags: { sidecars: ['logs', 'db'] } });
  const stop = ({ environment: env, stop_grace_period }) => [
    env.EPITAPH_STOP_SIGNAL,
    env.EPITAPH_GRACE_PERIOD,
    env.EPITAPH_HOLD_TIMEOUT,
    stop_grace_period,
  ];
  t.same(stop(db), ['SIGINT', '20s', '60s', '80s']);
  t.same(stop(logs), ['HUP', '10s', '80s', '90s']);
  t.same(stop(tests), [undefined, '1m0s', undefined, undefined]);
  t.equal(tests.environment.EPITAPH_LINGER, '90s');
});

t.test('depends_on gains the edges that the roles imply', async (t) => {
  const chain = plan({ logs: {}, worker: needs({ db: 'healthy' }) }, { flags: { sidecars: ['logs', 'db'] } });
  t.same(chain.logs.depends_on, SETUP);
  t.same(chain.db.depends_on, { logs: STARTED });
  t.same(chain.tests.depends_on, { db: STARTED, logs: STARTED });
  t.same(chain.worker.depends_on, { logs: STARTED }, 'an edge that is there is left as it is');

  const db = { healthcheck: { test: ['CMD', 'check'] } };
  const checked = plan({ db, app: db, tests: needs({ app: 'healthy' }) });
  t.same(
    checked.app.depends_on,
    { db: { condition: 'service_healthy' } },
    'so that app is not unhealthy while it waits',
  );

  const reversed = plan({ db: needs({ tests: 'started' }) });
  t.same([reversed.tests.depends_on, reversed.db.depends_on], [SETUP, undefined]);
  t.match(reversed.warnings, [/compose stops it first/]);

  const optional = plan({ db: { ...db, profiles: ['full'] } });
  t.same(optional.tests.depends_on, { ...SETUP, db: { condition: 'service_healthy', required: false } });
  t.notOk(optional.tests.environment.EPITAPH_SIDECARS, 'no wrapper waits for a profile that may be off');
});

const waits = (deps, more) => ({ 'x-epitaph': { 'birth-deps': deps, ...more } });

t.test('compose alone waits for a success', async (t) => {
  const COMPLETED = { condition: 'service_completed_successfully', required: true };
  const result = ({ tests }) => [tests.environment.EPITAPH_BIRTH_DEPS, tests.depends_on];
  const edges = { db: STARTED, migrate: COMPLETED };
  for (const [title, tests, rest, options] of [
    ['a step with no role', waits('migrate:succeeded'), ''],
    ['a keystone', waits('migrate:succeeded'), '', { flags: { keystones: ['migrate', 'tests'] } }],
    ['one that is not wrapped', waits('migrate:succeeded'), '', { flags: { skip: ['migrate'] } }],
    ['a weaker edge gives way', { ...waits('migrate:SUCCEEDED'), ...needs({ migrate: 'started' }) }, ''],
    ['a variable of the service', { environment: { EPITAPH_BIRTH_DEPS: 'a:1, migrate:succeeded' } }, 'a:1'],
    [
      'the same in a list',
      { environment: ['EPITAPH_BIRTH_DEPS=migrate:succeeded'] },
      '',
      { resolved: { tests: { environment: { EPITAPH_BIRTH_DEPS: 'migrate:succeeded' } } } },
    ],
    ['the rest stays', waits(['migrate:succeeded,${A:-a:1,b:2}', 'exec:a, b']), '${A:-a:1,b:2}\nexec:a, b'],
  ]) {
    t.strictSame(result(plan({ migrate: {}, tests }, options)), [rest, edges], title);
  }
  const declared = plan({ migrate: {}, tests: waits('migrate:exited', { 'run-id': '${RUN}' }) });
  t.strictSame(result(declared), ['migrate:exited', { db: STARTED, migrate: STARTED }], 'a run id makes any end count');
});

t.test('a job whose keystone may be off is warned of', async (t) => {
  const [off, warning] = [{ profiles: ['test'] }, /`up` returns only with the profile of tests/];
  t.match(plan({ tests: off }).warnings, [warning]);
  t.match(plan({ tests: off, lint: {} }, { flags: { keystones: ['lint', 'tests'] } }).warnings, [warning]);
  t.strictSame(plan({ tests: off, db: off }).warnings, [], 'nothing starts without it');
  t.strictSame(plan({ tests: off }, { flags: { 'release-on': ['never'] } }).warnings, [], 'it is no job');
});

t.test('x-epitaph gives roles and options, and flags outrank it', async (t) => {
  const services = {
    cache: { 'x-epitaph': { role: 'sidecar' }, ...needs({ db: 'healthy' }) },
    db: { 'x-epitaph': { role: 'Sidecar', ready: ['db:1', 'db:2'], 'grace-period': 5 } },
    tests: { environment: { EPITAPH_GRACE_PERIOD: '1s' } },
    other: { 'x-epitaph': { role: 'skip' } },
  };
  const top = { 'x-epitaph': { keystones: 'tests' } };
  const { db, tests, other } = plan(services, { top, flags: NO_ROLES });
  t.match(db.environment, {
    EPITAPH_KEYSTONES: 'tests',
    EPITAPH_SIDECARS: 'db,cache',
    EPITAPH_READY: 'db:1\ndb:2',
    EPITAPH_GRACE_PERIOD: '5',
  });
  t.same([tests.environment.EPITAPH_GRACE_PERIOD, other], [undefined, undefined]);
  t.match(plan(services, { top, flags: { keystones: ['cache'] } }).db.environment, {
    EPITAPH_KEYSTONES: /^cache$/,
    EPITAPH_SIDECARS: /^db$/,
  });
});

t.test('the executable is mounted, copied from an image, or found in the images', async (t) => {
  const mounted = plan({ db: { build: { context: '/src' } } }, { own: { path: '/a$b', parts: '/parts' } });
  t.match(mounted.db.volumes, [
    /graveyard/,
    { source: '/a$$b' },
    { source: '/parts', target: '/.epitaph/epitaph.parts' },
  ]);
  t.equal(mounted['epitaph-setup'].image, 'tests', 'no image is built for the set-up if another will do');
  const copied = plan({}, { flags: { image: ['mine/epitaph'] }, own: null });
  t.same(copied.db.volumes, ['epitaph-graveyard:/graveyard', 'epitaph-executable:/.epitaph:ro']);
  t.equal(copied['epitaph-setup'].image, 'mine/epitaph');
  const { db } = plan({}, { flags: { executable: ['/bin/epitaph'] }, own: null });
  t.same([db.entrypoint, db.volumes], [['/bin/epitaph', '--'], ['epitaph-graveyard:/graveyard']]);
});

t.test('the set-up service keeps variables as they are written', async (t) => {
  const { 'epitaph-setup': setup, warnings } = plan(
    {},
    { top: { 'x-epitaph': { image: '${HUB}/epitaph' } }, resolvedTop: { 'x-epitaph': { image: 'private/epitaph' } } },
  );
  t.same([setup.image, warnings], ['${HUB}/epitaph', []]);

  const db = { build: { context: '/shop/${SOURCE}' } };
  const spared = plan({ db, tests: { build: { context: '/shop' } } });
  t.same([spared['epitaph-setup'].build.context, spared.warnings], ['/shop', []]);
  t.match(plan({ db, tests: db }).warnings, [/context has a variable.*--image/]);
});

t.test('text stays text in the output', async (t) => {
  const cmd = ['no', '1:30', '', 'a: b #c', 'two\nlines', '\x1b[2J\u202e\u0085', '*x', "'"];
  const text = formatOverride(plan({}, { images: { db: image({ cmd }) } }).override);
  t.same(parse(text, { version: '1.1' }).services.db.command, cmd);
  t.match(text.replaceAll('\n', ''), /^[ -~]+$/);
});

const check = { healthcheck: { test: ['CMD', 'check'] } };
const extension = (keys) => ({ db: { 'x-epitaph': keys } });
for (const [message, services, options] of [
  [/db: .*none would start: .*; take db out of the sidecars/, { db: needs({ tests: 'healthy' }) }],
  [
    /db: .*none would start: .*list init among the sidecars before db/,
    { db: needs({ init: 'completed_successfully' }), init: {} },
  ],
  [
    /db: it depends on keeper, which by the roles waits for it/,
    { db: { ...check, ...needs({ keeper: 'started' }) }, keeper: {} },
  ],
  [/none would start: db -> tests -> db/, extension({ 'birth-deps': 'tests' })],
  [/report: .*released before it ran/, { report: needs({ tests: 'completed_successfully' }) }],
  ...[
    [/the profile of migrate may be off/, { profiles: ['db'] }],
    [/give migrate one replica/, { scale: 0 }],
    [/give migrate one replica/, { deploy: { replicas: 2 } }],
    [/migrate is always restarted/, { restart: 'unless-stopped' }],
    [/migrate is always restarted/, { 'x-epitaph': { restart: 'always' } }],
    [/exit 0 with its work undone: remove its death-deps/, { 'x-epitaph': { 'death-deps': 'db' } }],
    [/exit 0 with its work undone: remove its forgive/, { 'x-epitaph': { forgive: 'always' } }],
    [/none would start: .*migrate/, needs({ tests: 'started' })],
  ].map(([message, migrate]) => [message, { migrate, tests: waits('migrate:succeeded') }]),
  [/tests: .*db:succeeded, but db is a sidecar/, { tests: waits('db:succeeded') }],
  [/none would start: .*take db out of the sidecars/, { db: waits('tests:succeeded') }],
  [/report: .*released before it ran/, { report: waits('tests:succeeded') }],
  [/tests: .*would miss lint:exited .*wait for lint:succeeded.*run-id/, { lint: {}, tests: waits('lint:exited') }],
  [/tests: .*would miss lint:failed/, { lint: {}, tests: waits('lint:failed') }],
  [/depends on "lnit", which is not here: did you mean lint/, { lint: {}, tests: waits('lnit:succeeded') }],
  [/cannot depend on itself/, { tests: waits('tests:succeeded') }],
  [
    /write lint:succeeded in x-epitaph, with no variable/,
    { lint: {}, tests: waits('${STEP}:succeeded') },
    { restated: { tests: { environment: { EPITAPH_BIRTH_DEPS: 'lint:succeeded' } } } },
  ],
  [/depends on "test", which is not here: did you mean tests/, extension({ 'vital-deps': 'test' })],
  [/keystones: no service is named "test": did you mean tests/, {}, { flags: { keystones: ['test'] } }],
  [/db is named twice/, {}, { flags: { skip: ['db'] } }],
  [/say which services do the work/, {}, { flags: NO_ROLES }],
  [/need --keystones as well/, {}, { flags: { keystones: [] } }],
  [/db: it is scaled to 0/, { db: { scale: 0 } }],
  [/db: x-epitaph: "birth_deps" is not an option: did you mean birth-deps/, extension({ birth_deps: 'a' })],
  [/db: x-epitaph: stop-delay: bad value "soon"/, extension({ 'stop-delay': 'soon' })],
  [/stop-delay takes one value/, extension({ 'stop-delay': [1, 2] })],
  [/put quotes round/, extension({ ready: [{ exec: 'a' }] })],
  [/inject sets name by itself/, extension({ name: 'a' })],
  [/role: bad value "boss"/, extension({ role: 'boss' })],
  [/must be KEY: VALUE pairs/, extension('sidecar')],
  [
    /"keystone" is not a setting of the project: did you mean keystones/,
    {},
    { top: { 'x-epitaph': { keystone: 'a' } } },
  ],
  [/db: it is wrapped already/, { db: { environment: { EPITAPH_NAME: 'db' } } }],
  [/db: inject mounts a volume at \/graveyard/, { db: { volumes: [{ target: '/graveyard' }] } }],
  [/db: its command is in its image, and it is not built yet/, {}, { images: { db: 'it is not built yet' } }],
  [/db: neither it nor its image has a command/, {}, { images: { db: image({ cmd: [] }) } }],
  [/npm form has no executable to mount: give --image/, {}, { own: null }],
  [
    /db: its entrypoint has a variable that an override file cannot see/,
    { db: { entrypoint: ['${A}'] } },
    { resolved: { db: { entrypoint: ['a'] } }, restated: { db: { entrypoint: [''] } } },
  ],
]) {
  t.throws(() => plan(services, options), { message, exitCode: 2 }, String(message));
}
