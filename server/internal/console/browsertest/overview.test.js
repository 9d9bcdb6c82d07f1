import assert from 'node:assert/strict';
import { suite } from './suite.js';
import { eventually } from './user.js';

const catalog = {
  policies: {
    reject: { displayName: 'Reject' },
    replay: { displayName: 'Replay', mode: 'replay' },
    trial: { displayName: 'Trial', shadow: true },
  },
  apis: { orders: { policy: 'reject' }, payments: { policy: 'replay' }, trial: { policy: 'trial' } },
};

suite(
  'the overview',
  { catalog },
  {
    async 'counts outcomes as they happen'(user, server) {
      await server.check('orders', 'before');
      await user.visit('');
      await user.sees('Waiting for checks');
      await server.abandon('payments', 'lost');
      await server.settle('payments', 'paid', { response: { status: 200 } });
      for (const [api, key] of [
        ['payments', 'lost'],
        ['payments', 'paid'],
        ['orders', 'before'],
        ['orders', ''],
        ['trial', 'k'],
        ['trial', 'k'],
        ['typo', 'k'],
      ]) {
        await server.check(api, key);
      }
      await user.sees(/^Checks in this chart: 9$/);
      assert.deepEqual(await user.page.getByRole('listitem').allTextContents(), [
        'Proceeded 4',
        'Passed unchecked 0',
        'Replayed 1',
        'Duplicate refused 1',
        'Refused as unknown 1',
        'Caught in shadow 1',
        'Bad request 1',
        'Check failed 1',
      ]);
      await user.page.locator('figure rect.unknown').waitFor();
      await user.seesRows('Busiest APIs', [
        ['payments', '4', '1', '0', '1'],
        ['orders', '3', '1', '0', '0'],
        ['trial', '2', '0', '1', '0'],
      ]);
      await user.follow('1');
      await user.sees('1–1 of 1');
    },

    async 'reports a stopped server, and carries on when it is back'(user, server) {
      user.provokes('net::ERR_');
      await user.visit('');
      await user.sees('Ready');
      await server.stop();
      await user.sees('The server did not answer.');
      await server.run();
      await user.page.getByRole('alert').waitFor({ state: 'detached' });
      await server.check('orders', 'after');
      await user.sees(/^Checks in this chart: 1$/);
    },

    async 'a write that goes unanswered is called doubtful, and a list can be tried again'(user, server) {
      user.provokes('net::ERR_');
      await user.visit('policies/reject');
      await user.isOn('Reject');
      await server.stop();
      await user.press('Save');
      await user.sees('may or may not have been made');
      await user.follow('Policies');
      await user.button('Try again').waitFor();
      await server.run();
      await user.press('Try again');
      await eventually(async () => (await user.rows('Policies')).length, 3);
    },
  },
);
