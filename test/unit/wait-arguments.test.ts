import t from 'tap';
import { readWaitArguments } from '../../lib/cli/wait-arguments.js';

function read(...args) {
  const warnings = [];
  const operands = args.filter((word) => word !== '--');
  const dependencies = readWaitArguments(operands, ['wait', ...args], (_level, message) => warnings.push(message));
  return { labels: dependencies.map(({ label }) => label), warnings };
}

t.test('lists, ports and commands', async (t) => {
  t.same(read('a,db:5432', 'exec:cut -d, -f1'), { labels: ['a:ready', 'tcp://db:5432', 'exec:cut'], warnings: [] });
  t.same(read('--', 'a'), { labels: ['a:ready'], warnings: [] });
  t.throws(() => read(','), { exitCode: 2 });
});

t.test('what follows -- is still waited for, with a warning that holds no secret', async (t) => {
  const { labels, warnings } = read('tcp://db:5432', 'redis://:sesame@cache', 'exec:check sesame', '--', 'app');
  t.equal(labels.at(-1), 'app:ready');
  t.match(warnings, [/: epitaph --birth-deps tcp:\/\/db:5432 --birth-deps .* -- app$/]);
  t.notMatch(warnings[0], 'sesame');
});
