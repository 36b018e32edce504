"""Accounts, and transfers between them."""


def open_account(db, name, balance):
    with db, db.cursor() as cursor:
        cursor.execute("INSERT INTO accounts VALUES (%s, %s)", (name, balance))


def transfer(db, source, target, amount):
    """Moves the whole amount, or raises and moves nothing."""
    with db, db.cursor() as cursor:
        for name, change in ((target, amount), (source, -amount)):
            cursor.execute(
                "UPDATE accounts SET balance = balance + %s WHERE name = %s", (change, name)
            )
            if cursor.rowcount == 0:
                raise KeyError(name)


def balances(db):
    with db, db.cursor() as cursor:
        cursor.execute("SELECT name, balance FROM accounts")
        return dict(cursor.fetchall())
