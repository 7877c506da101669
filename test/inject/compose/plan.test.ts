import t from 'tap';
import { parse } from 'yaml';
import { isComposeFile } from '../../../lib/cli/inject.js';
import { parseReadyProbe } from '../../../lib/config/dependencies.js';
import { decodeSource } from '../../../lib/documents/source.js';
import { formatOverride } from '../../../lib/inject/compose/inject.js';
import { FRESH, image, needs, plan, PODMAN, WRAP } from '../../support/compose-plans.js';

const STARTED = { condition: 'service_started' };
const SETUP = { 'epitaph-setup': { condition: 'service_completed_successfully' } };
const HEALTHY = { condition: 'service_healthy' };
const STACK = { 'release-on': ['never'] };
const check = { healthcheck: { test: ['CMD', 'check'], interval: '1s' } };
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

t.test("the wrapper takes the place of Docker's init, so the override holds no command", async (t) => {
  const { db, tests } = plan({ tests: { build: { context: '/shop' } } }, { images: { tests: 'it is not built yet' } });
  for (const { init, entrypoint, command, volumes } of [db, tests]) {
    t.strictSame([init, entrypoint, command], [true, undefined, undefined]);
    t.ok(volumes.some(({ source, target }) => source === '/opt/epitaph' && target === '/sbin/docker-init'));
  }
  for (const [title, services, options] of [
    ["the host's pids", { db: { pid: 'host' } }],
    ["another container's pids", { db: { pid: 'service:tests' } }],
    ['Podman', {}, PODMAN],
    ['a volume on an old engine', {}, { flags: { image: ['mine/epitaph'] } }],
  ]) {
    const { init, entrypoint, command } = plan(services, options).db;
    t.strictSame([init, entrypoint, command], [undefined, WRAP, ['serve']], title);
    const built = { db: { ...services.db, build: { context: '/shop' } } };
    t.throws(() => plan(built, options), /db: .*goes stale.*use `epitaph compose`/, `${title}: a built image`);
  }
});

t.test('in front of the entry point, the command is the one that Docker would have run', async (t) => {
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
    const planned = plan({ db }, { ...PODMAN, images }).db;
    t.strictSame([planned.entrypoint, planned.command], [[...WRAP, ...entrypoint], command], JSON.stringify(db));
  }
  t.notOk(
    plan({}, { ...PODMAN, images: { db: image({ entrypoint: ['/epitaph', '--'] }) } }).db.entrypoint,
    'not wrapped twice',
  );
  const given = plan(
    {},
    { ...PODMAN, images: { db: 'it is not built yet' }, flags: { commands: new Map([['db', ['a', '$b']]]) } },
  );
  t.strictSame(given.db.entrypoint, [...WRAP, 'a', '$$b']);
  t.matchStrict(
    given.warnings.join(),
    /db: the image's STOPSIGNAL and HEALTHCHECK are unknown, since it is not built yet/,
  );
});

t.test('a healthcheck that Docker runs rarely becomes --ready', async (t) => {
  const argv = (healthcheck, config) => {
    const probe = plan({ db: { healthcheck } }, { images: { db: image(config) } }).db.environment.EPITAPH_READY;
    return probe && parseReadyProbe(probe.replaceAll('$$', '$')).argv;
  };
  const inherited = { healthcheck: { test: ['CMD-SHELL', 'ping $HOST'] } };
  t.strictSame(argv({ test: ['CMD', 'check', "it's, here", ''] }), ['check', "it's, here", '']);
  t.strictSame(argv({ test: ['CMD-SHELL', 'a "$$B" || exit 1'] }), ['/bin/sh', '-c', 'a "$B" || exit 1']);
  t.strictSame(argv({ interval: '10s' }, inherited), ['/bin/sh', '-c', 'ping $HOST']);
  t.strictSame(argv(undefined, { ...inherited, shell: ['bash', '-ec'] }), ['bash', '-ec', 'ping $HOST']);
  t.equal(argv({ disable: true }, inherited), undefined);
  t.equal(argv({ test: ['NONE'] }, inherited), undefined);
  const official = { entrypoint: ['docker-entrypoint.sh'] };
  t.strictSame(argv({ test: ['CMD', 'pg_isready'] }, official), ['env', 'PGHOST=localhost', 'pg_isready']);
  t.strictSame(argv({ test: ['CMD', 'pg_isready'] }), ['pg_isready']);

  const mysql = plan(
    { db: { healthcheck: { test: ['CMD', 'mysqladmin', 'ping'] } } },
    { images: { db: image(official) } },
  );
  t.matchStrict(mysql.warnings.join(), /temporary server/);
  const lines = plan({ db: { healthcheck: { test: ['CMD-SHELL', 'a\nb\n'] } } });
  t.matchStrict(lines.db.environment, { EPITAPH_READY: 'eval "$$HEALTHCHECK_SCRIPT"', HEALTHCHECK_SCRIPT: 'a\nb' });
  const slow = plan({ db: { healthcheck: { test: ['CMD', 'a'], start_period: '1m0s', interval: '10s', retries: 2 } } });
  t.equal(slow['epitaph-wait-db'].entrypoint.at(-1), '--timeout=80s', 'the wait lasts as long as Docker would wait');
  t.strictSame(slow.tests.depends_on, { 'epitaph-wait-db': { condition: 'service_completed_successfully' } });
  const unquotable = plan({ db: { healthcheck: { test: ['CMD', 'python', '-c', 'a\nb'] } } });
  t.strictSame(unquotable.tests.depends_on, { db: HEALTHY }, 'Docker runs a check that no probe can say');
  t.strictSame(
    plan({ db: { healthcheck: { test: ['CMD', ''] } } }).tests.depends_on,
    { db: HEALTHY },
    'or an empty one',
  );
});

t.test('a job loses its helpers, and a stack keeps them', async (t) => {
  const db = { restart: 'unless-stopped' };
  const job = plan({ db, worker: { deploy: { restart_policy: { condition: 'any' } } } });
  t.notOk(job.db.environment.EPITAPH_RELEASE_ON);
  t.matchStrict(job.db, {
    restart: 'on-failure',
    environment: { EPITAPH_PLATFORM_RESTART: 'on-failure', EPITAPH_RESTART: 'always' },
  });
  t.strictSame(job.worker.deploy, { restart_policy: { condition: 'on-failure' } });
  t.equal(job.tests.environment.EPITAPH_PLATFORM_RESTART, 'no');
  const vital = plan({ db, tests: { 'x-epitaph': { 'vital-deps': 'db' } } });
  t.notOk(vital.db.environment.EPITAPH_RESTART, 'no restart hides the end of a vital dependency');

  for (const stack of [
    plan({ db: { ...db, ...check }, tests: { restart: 'always' } }),
    plan({ db: check }, { flags: STACK }),
  ]) {
    t.strictSame(stack.override.services, { tests: { depends_on: { db: HEALTHY } } }, 'compose can do it all');
    t.strictSame(stack.warnings, []);
  }
  t.equal(plan({ tests: { restart: 'on-failure' } }).tests.environment.EPITAPH_PLATFORM_RESTART, '1-255');
  t.matchStrict(
    plan({ tests: { restart: 'on-failure:3' } }).warnings.join(),
    /tests: no wrapper can count Docker's retries/,
  );
  t.matchStrict(plan({ tests: { ports: [{}] } }).warnings.join(), /taken for a job.*--release-on never/);
});

t.test('`epitaph compose` stops the helpers itself, so it wraps only what has an option', async (t) => {
  const job = plan({ db: check, worker: { init: false } }, FRESH);
  t.strictSame(job.wrapped, []);
  t.strictSame(
    [job.db, job.worker.init],
    [{ init: true }, undefined],
    'an init lets TERM end a command with no handler',
  );
  const running = {
    withoutWrapper: new Set(['db']),
    withoutInit: new Set(['db']),
    runningWithoutRole: new Set(['db']),
  };
  t.equal(plan({ db: { healthcheck: { test: ['CMD', 'rare'] } } }, { ...FRESH, existing: running }).db, undefined);
  const vital = plan({ worker: {}, tests: { 'x-epitaph': { 'vital-deps': 'db' } } }, FRESH);
  t.strictSame(vital.wrapped, ['db', 'tests']);
  t.strictSame([vital.db.environment.EPITAPH_RUN_ID, vital.db.environment.EPITAPH_KEYSTONES], ['compose', undefined]);
  t.strictSame(plan({ db: check }, { ...FRESH, isFollowed: false }).wrapped, ['db', 'tests'], 'but not after `up -d`');
});

t.test('a wrapper is told how to know a one-off command', async (t) => {
  const how = (db, options) => plan({ db }, options).db.environment.EPITAPH_ONE_OFF;
  t.equal(how({}), 'ask:${COMPOSE_PROJECT_NAME}-db');
  t.equal(how({ container_name: 'postgres' }), 'ask:postgres');
  t.equal(how({ network_mode: 'host' }), 'stdin');
  t.equal(how({}, PODMAN), 'stdin');
  t.throws(() => how({ network_mode: 'host', tty: true }), /cannot tell the service from a one-off command/);
  t.equal(plan().tests.environment.EPITAPH_ONE_OFF, undefined, "a keystone's one-off is the job");
});

t.test('what differs from plain compose is warned of, once for all the services that it concerns', async (t) => {
  const warnings = (services, options) => plan({ db: check, ...services }, options).warnings.join('\n');
  t.equal(warnings({}), '');
  t.matchStrict(
    warnings({ db: {}, mq: {} }, { flags: { sidecars: ['db', 'mq'] } }),
    /^db, mq: [^\n]*no healthcheck[^\n]*$/,
  );
  t.matchStrict(warnings({ app: { pre_stop: [{}] } }), /^app: pre_stop runs only when compose stops/);
  t.equal(warnings({ app: { pre_stop: [{}] } }, FRESH), '');
  t.matchStrict(
    warnings({ app: { post_start: [{}], 'x-epitaph': { 'birth-deps': 'a:1' } } }),
    /^app: post_start runs while/,
  );
  t.equal(warnings({ app: { post_start: [{}] } }), '');
});

t.test("a hold comes on top of the sidecar's own time to stop", async (t) => {
  const services = {
    tests: { stop_grace_period: '1m0s' },
    db: { stop_grace_period: '20s', 'x-epitaph': { 'hold-timeout': '1m' } },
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
  t.strictSame(stop(db), ['INT', '20s', '1m', '80s']);
  t.strictSame(stop(logs), ['HUP', '10s', undefined, undefined], 'compose stops it last, so it needs no hold');
  t.strictSame(stop(tests), [undefined, '60s', undefined, undefined]);
  t.equal(tests.environment.EPITAPH_LINGER, '30s');
});

t.test('depends_on gains the edges that the roles imply', async (t) => {
  const chain = plan({ logs: {}, worker: needs({ db: 'healthy' }) }, { flags: { sidecars: ['logs', 'db'] } });
  t.strictSame(chain.logs.depends_on, SETUP);
  t.strictSame(chain.db.depends_on, { logs: { ...STARTED, required: false } }, 'only a keystone fails over a sidecar');
  t.strictSame(chain.tests.depends_on, { db: STARTED, logs: STARTED });
  t.strictSame(Object.keys(chain.worker.depends_on), ['epitaph-declare'], 'an edge that is there is left as it is');
  t.strictSame(plan({ db: check, tests: needs({ db: 'started' }) }).tests.depends_on, { db: HEALTHY });

  const app = { ...check, 'x-epitaph': { 'birth-deps': 'cache' } };
  const checked = plan({ cache: check, app, tests: needs({ app: 'healthy' }) });
  t.strictSame(checked.app.depends_on.cache, HEALTHY, 'so that app is not unhealthy while it waits');
  const helped = plan({ logs: { 'x-epitaph': { 'death-deps': 'tests' } } });
  t.strictSame(helped.tests.depends_on.logs, STARTED, 'a helper exists before the work can end');

  const reversed = plan({ db: needs({ tests: 'started' }) });
  t.strictSame([reversed.tests.depends_on, reversed.db.depends_on], [SETUP, undefined]);
  t.matchStrict(reversed.warnings.join(), /db: a sidecar that depends on tests starts after it/);

  const optional = plan({ db: { ...check, profiles: ['full'] } });
  t.strictSame(optional.tests.depends_on, { ...SETUP, db: { ...HEALTHY, required: false } });
});

const waits = (deps, more) => ({ 'x-epitaph': { 'birth-deps': deps, ...more } });

t.test('compose waits for a success', async (t) => {
  const edges = { db: STARTED, migrate: { condition: 'service_completed_successfully', required: true } };
  for (const [title, tests, options] of [
    ['a step with no role', waits('migrate:succeeded')],
    ['a keystone', waits('migrate:succeeded'), { flags: { keystones: ['migrate', 'tests'] } }],
    ['a weaker edge gives way', { ...waits('migrate:SUCCEEDED'), ...needs({ migrate: 'started' }) }],
    ['a variable of the service', { environment: { EPITAPH_BIRTH_DEPS: 'a:1, migrate:succeeded' } }],
    [
      'the same in a list',
      { environment: ['EPITAPH_BIRTH_DEPS=migrate:succeeded'] },
      { resolved: { tests: { environment: { EPITAPH_BIRTH_DEPS: 'migrate:succeeded' } } } },
    ],
  ]) {
    t.strictSame(plan({ migrate: {}, tests }, options).tests.depends_on, edges, title);
  }
  const { migrate, tests } = plan({ migrate: {}, tests: waits('migrate:succeeded') });
  t.equal(tests.environment.EPITAPH_BIRTH_DEPS, 'migrate:succeeded', 'the wrapper still knows, for --no-deps');
  t.equal(migrate.environment.EPITAPH_KEYSTONES, undefined, 'a step is never released');
  for (const declared of [
    plan({ migrate: {}, tests: waits('migrate:exited', { 'run-id': '${RUN}' }) }),
    plan({ migrate: {}, tests: waits('migrate:exited') }, FRESH),
  ]) {
    t.strictSame(declared.tests.depends_on, { db: STARTED, migrate: STARTED }, 'in a declared run, any end counts');
  }
});

t.test('a job whose keystone may be off is warned of', async (t) => {
  const off = { profiles: ['test'] };
  const warnings = (services, options) => plan({ db: check, ...services }, options).warnings.join();
  const warning = /^tests: .*`up` returns only with the profile of this one$/;
  t.matchStrict(warnings({ tests: off }), warning);
  t.matchStrict(warnings({ tests: off, lint: {} }, { flags: { keystones: ['lint', 'tests'] } }), warning);
  t.equal(warnings({ tests: off, db: { ...check, ...off } }), '', 'nothing starts without it');
  t.equal(warnings({ tests: off }, { flags: STACK }), '', 'it is no job');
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
  t.matchStrict(db.environment, {
    EPITAPH_KEYSTONES: 'tests',
    EPITAPH_SIDECARS: 'db,cache',
    EPITAPH_READY: 'db:1\ndb:2',
    EPITAPH_GRACE_PERIOD: '5',
  });
  t.strictSame([tests.environment.EPITAPH_GRACE_PERIOD, other], [undefined, undefined]);
  t.matchStrict(plan(services, { top, flags: { keystones: ['cache'] } }).db.environment, {
    EPITAPH_KEYSTONES: /^cache$/,
    EPITAPH_SIDECARS: /^db$/,
  });
});

t.test('the executable is mounted, copied from an image, or found in the images', async (t) => {
  const mounted = plan({ db: { build: { context: '/src' } } }, { own: { path: '/a$b', parts: '/parts' } });
  t.strictSame(
    mounted.db.volumes.slice(1).map(({ source, target }) => `${source} ${target}`),
    [
      '/a$$b /sbin/docker-init',
      '/parts /sbin/epitaph.parts',
      '/a$$b /.epitaph/epitaph',
      '/parts /.epitaph/epitaph.parts',
    ],
  );
  t.equal(mounted['epitaph-setup'].image, 'tests', 'no image is built for the set-up if another will do');
  const fromImage = { flags: { image: ['mine/epitaph'] }, own: undefined };
  const copied = plan({}, fromImage);
  t.strictSame(copied.db.volumes, ['epitaph-graveyard:/graveyard', 'epitaph-executable:/.epitaph:ro']);
  t.equal(copied['epitaph-setup'].image, 'mine/epitaph');
  const asInit = plan({}, { ...fromImage, engine: { isPodman: false, hasSubpaths: true } });
  t.hasStrict(asInit.db.volumes[2], { target: '/sbin/docker-init', volume: { subpath: 'epitaph' } });
  t.strictSame(Object.keys(asInit['epitaph-setup'].depends_on), ['epitaph-copy']);
  const { db } = plan({}, { flags: { executable: ['/bin/epitaph'] }, own: undefined });
  t.strictSame([db.entrypoint, db.volumes], [['/bin/epitaph', '--'], ['epitaph-graveyard:/graveyard']]);
});

t.test('the set-up service holds no value of a variable or of a build argument', async (t) => {
  const { 'epitaph-setup': setup } = plan(
    {},
    { top: { 'x-epitaph': { image: '${HUB}/epitaph' } }, resolvedTop: { 'x-epitaph': { image: 'private/epitaph' } } },
  );
  t.equal(setup.image, '${HUB}/epitaph');

  for (const build of [{ context: '/shop/${SOURCE}' }, { context: '/shop', args: { NPM_TOKEN: 'hunter2' } }]) {
    const db = { image: undefined, build };
    t.strictSame(plan({ db, tests: { build: { context: '/shop' } } })['epitaph-setup'].build.context, '/shop');
    const lent = plan({ db, tests: db })['epitaph-setup'];
    t.strictSame([lent.image, lent.build], ['${COMPOSE_PROJECT_NAME}-db', undefined]);
  }
});

t.test('text stays text in the output', async (t) => {
  const cmd = ['no', '1:30', '', 'a: b #c', 'two\nlines', '\x1b[2J\u202e\u0085', '*x', "'"];
  const text = formatOverride(plan({}, { ...PODMAN, images: { db: image({ cmd }) } }).override);
  t.strictSame(parse(text, { version: '1.1' }).services.db.command, cmd);
  t.matchStrict(text.replaceAll('\n', ''), /^[ -~]+$/);
});

const extension = (keys) => ({ db: { 'x-epitaph': keys } });
for (const [message, services, options] of [
  [/none would start: (db|tests) -> /, { ...extension({ 'birth-deps': 'tests' }), tests: needs({ db: 'healthy' }) }],
  [/report: .*stopped before it ran/, { report: needs({ tests: 'completed_successfully' }) }],
  ...[
    [/the profile of migrate may be off/, { profiles: ['db'] }],
    [/give migrate one replica/, { scale: 0 }],
    [/give migrate one replica/, { deploy: { replicas: 2 } }],
    [/migrate is always restarted/, { restart: 'unless-stopped' }],
    [/migrate is always restarted/, { 'x-epitaph': { restart: 'always' } }],
    [/none would start: .*migrate/, needs({ tests: 'started' })],
  ].map(([message, migrate]) => [message, { migrate, tests: waits('migrate:succeeded') }]),
  [/tests: .*db:succeeded, but db is a sidecar/, { tests: waits('db:succeeded') }],
  [/db: .*stopped before it ran/, { db: waits('tests:succeeded') }],
  [/but lint is skipped/, { lint: {}, tests: waits('lint:succeeded') }, { flags: { skip: ['lint'] } }],
  [/report: .*stopped before it ran/, { report: waits('tests:succeeded') }],
  [/tests: .*would miss lint:exited .*wait for lint:succeeded.*run-id/, { lint: {}, tests: waits('lint:exited') }],
  [/tests: .*would miss lint:failed/, { lint: {}, tests: waits('lint:failed') }],
  [/depends on "lnit", which is not here: did you mean lint/, { lint: {}, tests: waits('lnit:succeeded') }],
  [/cannot depend on itself/, { tests: waits('tests:succeeded') }],
  [
    /through a variable, which compose would not follow: write it out/,
    { lint: {}, tests: waits('${STEP}:succeeded') },
    { restated: { tests: { environment: { EPITAPH_BIRTH_DEPS: 'lint:succeeded' } } } },
  ],
  [/depends on "test", which is not here: did you mean tests/, extension({ 'vital-deps': 'test' })],
  [/keystones: no service is named "test": did you mean tests/, {}, { flags: { keystones: ['test'] } }],
  [/db is named twice/, {}, { flags: { skip: ['db'] } }],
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
  [/db: its wrapper needs a mount at \/graveyard/, { db: { volumes: [{ target: '/graveyard' }] } }],
  [/db: its wrapper needs a mount at \/graveyard/, { db: { tmpfs: ['/graveyard/:size=1m'] } }],
  [/db: its wrapper needs a mount at \/sbin\/docker-init/, { db: { volumes: [{ target: '/sbin/docker-init' }] } }],
  [/db: its command is in its image, and it is not here/, {}, { ...PODMAN, images: { db: 'it is not here' } }],
  [/db: neither it nor its image has a command/, {}, { ...PODMAN, images: { db: image({ cmd: [] }) } }],
  [/npm package has no executable to mount: give --image/, {}, { own: undefined }],
  [
    /birth-timeout has a variable, whose value an override must not hold/,
    {},
    { top: { 'x-epitaph': { 'birth-timeout': '${WAIT}' } }, resolvedTop: { 'x-epitaph': { 'birth-timeout': '1m' } } },
  ],
  [
    /db: its entrypoint has a variable that an override file cannot see/,
    { db: { entrypoint: ['${A}'] } },
    { ...PODMAN, resolved: { db: { entrypoint: ['a'] } }, restated: { db: { entrypoint: [''] } } },
  ],
]) {
  t.throws(() => plan(services, options), { message, exitCode: 2 }, String(message));
}
