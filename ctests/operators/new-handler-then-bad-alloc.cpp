/* When memory runs out, every form of operator new must call the new-handler until
 * it gives up, then throw std::bad_alloc (or return null, for the nothrow forms).
 * An exception thrown by the handler must reach the caller with its own type. */
#include "check.h"

#include <new>

static volatile std::size_t huge = std::size_t{1} << 62;
static constexpr std::align_val_t wide{256};
static int calls;

struct BudgetExceeded : std::bad_alloc {};

static void give_up_on_third_call()
{
    if (++calls == 3)
        std::set_new_handler(nullptr);
}

static void throw_own_type()
{
    ++calls;
    throw BudgetExceeded{};
}

enum class Outcome { Block, Null, BadAlloc, OwnType };

struct Form {
    const char *name;
    bool throws;
    void *(*call)();
};

static void expect(const Form &form, std::new_handler handler, int expected_calls, Outcome thrown)
{
    calls = 0;
    std::set_new_handler(handler);
    Outcome seen;
    try {
        seen = form.call() ? Outcome::Block : Outcome::Null;
    } catch (const BudgetExceeded &) {
        seen = Outcome::OwnType;
    } catch (const std::bad_alloc &) {
        seen = Outcome::BadAlloc;
    }
    static const char *const names[] = {"a block", "null", "bad_alloc", "the handler's exception"};
    Outcome wanted = form.throws ? thrown : Outcome::Null;
    CHECK(seen == wanted, "%s gave %s instead of %s", form.name, names[int(seen)], names[int(wanted)]);
    CHECK(calls == expected_calls, "%s called the handler %d times instead of %d", form.name, calls,
          expected_calls);
}

// Also the entry point when this file is built as a plug-in.
extern "C" void run_checks()
{
    static const Form forms[] = {
        {"new", true, [] { return operator new(huge); }},
        {"new[]", true, [] { return operator new[](huge); }},
        {"aligned new", true, [] { return operator new(huge, wide); }},
        {"aligned new[]", true, [] { return operator new[](huge, wide); }},
        {"nothrow new", false, [] { return operator new(huge, std::nothrow); }},
        {"nothrow new[]", false, [] { return operator new[](huge, std::nothrow); }},
        {"aligned nothrow new", false, [] { return operator new(huge, wide, std::nothrow); }},
        {"aligned nothrow new[]", false, [] { return operator new[](huge, wide, std::nothrow); }},
    };
    for (const Form &form : forms) {
        expect(form, nullptr, 0, Outcome::BadAlloc);
        expect(form, give_up_on_third_call, 3, Outcome::BadAlloc);
        expect(form, throw_own_type, 1, Outcome::OwnType);
    }
}

int main() { run_checks(); }
