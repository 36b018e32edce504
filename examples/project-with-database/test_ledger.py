import unittest

import psycopg2.errors

import ledger


class Transfers(unittest.TestCase):
    def setUp(self):
        self.db = psycopg2.connect("")
        self.addCleanup(self.db.close)
        with self.db, self.db.cursor() as cursor:
            cursor.execute("TRUNCATE accounts")
        ledger.open_account(self.db, "ada", 100)
        ledger.open_account(self.db, "bob", 0)

    def test_moves_money(self):
        ledger.transfer(self.db, "ada", "bob", 30)
        self.assertEqual(ledger.balances(self.db), {"ada": 70, "bob": 30})

    def test_an_overdraft_moves_nothing(self):
        with self.assertRaises(psycopg2.errors.CheckViolation):
            ledger.transfer(self.db, "ada", "bob", 101)
        self.assertEqual(ledger.balances(self.db), {"ada": 100, "bob": 0})
