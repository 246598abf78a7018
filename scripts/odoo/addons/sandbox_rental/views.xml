<odoo>
  <record id="rental_form" model="ir.ui.view">
    <field name="model">sandbox.rental</field>
    <field name="arch" type="xml">
      <form>
        <field name="name"/><field name="code"/><field name="is_urgent"/><field name="vehicle"/><field name="rate"/>
        <field name="days"/><field name="deposit"/><field name="total"/><field name="customer_id"/>
        <field name="account_id"/><field name="account_number"/><field name="subject"/><field name="plate"/>
        <field name="extra_ids" context="{'default_vehicle': vehicle}">
          <form><field name="name"/><field name="price"/><field name="vehicle" invisible="1"/></form>
        </field>
      </form>
    </field>
  </record>
</odoo>
