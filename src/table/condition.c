/*
 * condition.c
 *	  The clauses that can be pushed down into a scan.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "table/condition.h"

static Var *
own_column(RelOptInfo *rel, Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	if (!IsA(node, Var) || ((Var *) node)->varno != (int) rel->relid)
		return NULL;
	return (Var *) node;
}

/*
 * Whether equal text means equal stored bytes.  The multibyte encodings other
 * than UTF-8 have characters with two Unicode spellings.
 */
static bool
text_compares_as_bytes(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation) &&
		   (GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1);
}

static bool
is_supported(const Condition *condition, Oid column_type, Oid collation)
{
	Oid type = condition->type;

	if (condition->is_array && condition->strategy != BTEqualStrategyNumber)
		return false;
	switch (condition->column)
	{
		case COLUMN_PARTITION:
		case COLUMN_OFFSET:
			return type == INT2OID || type == INT4OID || type == INT8OID;
		case COLUMN_TS:
			return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID;
		case COLUMN_KEY:
			return condition->strategy == BTEqualStrategyNumber && type == column_type &&
				   (type == BYTEAOID || text_compares_as_bytes(collation));
		default:
			return false;
	}
}

bool
condition_from_clause(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *clause,
					  Condition *condition)
{
	OpExpr			  *comparison = (OpExpr *) clause->clause;
	ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) clause->clause;
	bool			   is_array = IsA(any, ScalarArrayOpExpr) && any->useOr;
	List			  *args;
	Var				  *column;
	Node			  *value;
	Oid				   opno;
	Oid				   family;
	Oid				   left_type;
	int				   strategy;

	if (clause->pseudoconstant ||
		!(is_array || (IsA(comparison, OpExpr) && list_length(comparison->args) == 2)))
		return false;

	args = is_array ? any->args : comparison->args;
	opno = is_array ? any->opno : comparison->opno;
	column = own_column(rel, linitial(args));
	value = lsecond(args);
	if (column == NULL && !is_array)
	{
		column = own_column(rel, value);
		value = linitial(args);
		opno = get_commutator(opno);
	}
	if (column == NULL || column->varattno <= 0 ||
		bms_is_member((int) rel->relid, pull_varnos(root, value)) ||
		contain_volatile_functions(value) || contain_subplans(value))
		return false;

	family = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	if (!op_in_opfamily(opno, family))
		return false;
	get_op_opfamily_properties(opno, family, false, &strategy, &left_type, &condition->type);
	condition->column = (RecordColumn) (column->varattno - 1);
	condition->strategy = (StrategyNumber) strategy;
	condition->is_array = is_array;
	condition->value = (Expr *) value;
	return left_type == column->vartype &&
		   is_supported(condition, column->vartype, exprInputCollation((Node *) clause->clause));
}

List *
condition_pack(const Condition *condition)
{
	return list_make4_int(condition->column, condition->strategy, condition->is_array,
						  (int) condition->type);
}

Condition
condition_unpack(List *packed, Expr *value)
{
	return (Condition){(RecordColumn) linitial_int(packed), (StrategyNumber) lsecond_int(packed),
					   lthird_int(packed) != 0, (Oid) lfourth_int(packed), value};
}
