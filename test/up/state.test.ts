import fc from 'fast-check';
import t from 'tap';
import { configOf } from '../../lib/config/config.js';
import { findCycle, leavesOf, peerDependency } from '../../lib/config/dependencies.js';
import { findDependents } from '../../lib/up/order.js';
import { readingOf } from '../../lib/up/plan.js';
import { INITIAL_GROUP, isOver, orderFor, stepGroup, workersOf } from '../../lib/up/state.js';
import { verdictOf } from '../../lib/up/verdict.js';

const NAMES = ['a', 'b', 'c', 'd', 'e'];
const OPTIONS = { seed: 14, numRuns: 300 };

const plans = fc
  .record({
    roles: fc.array(fc.constantFrom('keystone', 'sidecar', 'none'), { minLength: 5, maxLength: 5 }),
    needs: fc.array(fc.subarray(NAMES, { maxLength: 2 }), { minLength: 10, maxLength: 10 }),
    setup: fc.subarray(['first', 'second']),
    stopWhen: fc.constantFrom('all', 'any'),
  })
  .map(({ roles, needs, setup, stopWhen }) => {
    const having = (role) => NAMES.filter((_, index) => roles[index] === role);
    const keystones = having('keystone');
    const processes = NAMES.map((name, index) => ({
      name,
      settings: {
        'birth-deps': needs[index].filter((other) => other < name).map((other) => peerDependency(other, 'ready')),
        'vital-deps': needs[index + 5]
          .filter((other) => other !== name)
          .map((other) => peerDependency(other, 'exited')),
      },
    }));
    const steps = setup.map((name) => ({ name, settings: {} }));
    return {
      setup,
      stopWhen,
      keystones,
      sidecars: keystones.length > 0 ? having('sidecar') : [],
      processes: [...processes, ...steps],
    };
  });

t.test('no processes wait for each other to stop', async (t) => {
  let ordered = 0;
  const property = fc.property(plans, (plan) => {
    const dependents = findDependents(plan);
    const policies = plan.processes.map(
      (process) => configOf(readingOf(process, plan), {}, dependents.get(process.name)).policy,
    );
    const unlisted = policies.filter(({ role }) => role === 'unlisted').map(({ name }) => name);
    const graph = (leavesFor) =>
      new Map(policies.map((policy) => [policy.name, leavesFor(policy).flatMap(({ name }) => name ?? unlisted)]));
    ordered += [...dependents.values()].some(({ onTerm }) => onTerm.length > 0);
    return !findCycle(graph(({ hold }) => hold)) && !findCycle(graph(({ death }) => leavesOf(death)));
  });
  t.doesNotThrow(() => fc.assert(property, OPTIONS));
  t.ok(ordered > 100, 'most plans had an order to keep');
});

t.test('a group always ends, starts nothing twice, and exits 0 only if its work is done', async (t) => {
  const moves = fc.array(fc.record({ pick: fc.nat(6), code: fc.constantFrom(0, 0, 0, 3), term: fc.nat(9) }), {
    minLength: 7,
    maxLength: 7,
  });
  const codes = new Set();
  const property = fc.property(plans, moves, (plan, turns) => {
    const dependents = findDependents(plan);
    const started = [];
    let state = INITIAL_GROUP;
    const take = (event) => {
      const [next, effects] = stepGroup(plan, state, event);
      // As a new supervisor would find it.
      state = JSON.parse(JSON.stringify(next));
      started.push(...effects.flatMap(({ names = [] }) => names));
    };
    take({ type: 'advance' });
    for (const [turn, { pick, code, term }] of turns.entries()) {
      if (isOver(state)) break;
      if (term === 0) take({ type: 'signal', signal: 15, at: turn * 1000 });
      const running = started.filter((name) => !state.ends.some((end) => end.name === name));
      const workers = running.filter((name) => workersOf(plan).includes(name));
      if (
        state.endedKeystone &&
        workers.length > 0 &&
        !workers.some((name) => orderFor(name, plan, state, dependents.get(name)))
      )
        return false;
      take({ type: 'ended', end: { name: running[pick % running.length], code, reason: 'Exited', because: [] } });
    }
    const { code } = verdictOf(plan, state);
    codes.add(code);
    const succeeded = (name) => state.ends.some((end) => end.name === name && end.code === 0);
    const work = plan.processes.map(({ name }) => name).filter((name) => !plan.sidecars.includes(name));
    const stepsCameFirst = started.slice(0, plan.setup.length).every((name, index) => name === plan.setup[index]);
    return (
      isOver(state) &&
      new Set(started).size === started.length &&
      stepsCameFirst &&
      (code === 0) === work.every(succeeded)
    );
  });
  t.doesNotThrow(() => fc.assert(property, OPTIONS));
  t.strictSame([...codes].sort(), [0, 143, 3]);
});
